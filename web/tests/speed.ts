// Prints how fast the playground runs the zlib workload, and how large its download is.

import { RUN, START, addFiles, close, open, press, shell, site } from "./browser";

shell('gcc -O3 -static "$REPOSITORY/benches/workloads/compress.c" -o compress -lzstd -lz');
const page = await open(site);
await addFiles(page, "compress");
await page.fill("#arguments", "zlib");
await press(page, START);
const start = performance.now();
await press(page, RUN);
const seconds = (performance.now() - start) / 1000;
const status = await page.locator(".status").innerText();
const instructions = Number(/([\d,]+) instructions/.exec(status)?.[1]?.replaceAll(",", ""));
console.log(`${status}\n${(instructions / seconds / 1e6).toFixed(0)} million instructions a second`);
console.log(`${shell('cd "$REPOSITORY/target/site" && gzip -c *.* | wc -c').trim()} bytes with gzip`);
await close();
