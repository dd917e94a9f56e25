// The playground and the pages of `mini64 trace`, in Chromium.

import assert from "node:assert/strict";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { after, afterEach, test } from "node:test";
import { gzipSync } from "node:zlib";

import type { Page } from "playwright-core";

import {
  RUN,
  START,
  addFiles,
  close,
  open,
  press,
  problems,
  repository,
  scratch,
  screenshot,
  settle,
  shell,
  site,
} from "./browser";

after(close);
afterEach(() => assert.deepEqual(problems.splice(0), []));

async function expect(page: Page, selector: string, pattern: RegExp): Promise<void> {
  assert.match((await page.locator(selector).allInnerTexts()).join("\n"), pattern);
}

async function example(title: string, options = {}): Promise<Page> {
  const page = await open(site, options);
  await page.selectOption("#example", title);
  await settle(page);
  return page;
}

async function keys(page: Page, ...names: string[]): Promise<void> {
  for (const name of names) await page.keyboard.press(name);
  await settle(page);
}

test("an example is stepped, run and rewound from the keyboard", async () => {
  const page = await open(site);
  await expect(page, ".status", /In main at frames.c:17/);
  await keys(page, "ArrowRight", "n", "ArrowRight", "ArrowRight");
  await expect(page, ".frame h3", /main.*\n.*func1.*\n.*func2 frames.c:6/);
  await expect(page, ".frames .changed", /^56$/);
  await expect(page, ".source .current", /return product/);
  assert.equal(await page.locator(".shaft.linkage").count(), 2);
  await screenshot(page, "frames");
  await keys(page, "c");
  await expect(page, ".output", /^77\n/);
  await keys(page, "ArrowLeft", "N", "N");
  await expect(page, ".status", /In main at frames.c:18/);
  await expect(page, ".output", /^$/);
  await press(page, "Breakpoint on line 5", "Run backwards");
  await expect(page, ".status", /In func2 at frames.c:5/);
  await press(page, "Breakpoint on line 5");
  assert.equal(await page.locator(".breakpoint").count(), 0);
});

test("the order of the inputs changes O, D and U", async () => {
  const page = await example("Archive quiz");
  await expect(page, "#sets", /libex.a\s+gives a.o for fun1, b.o for bar/);
  await press(page, "Move libbar.a earlier", RUN);
  await expect(page, "#sets", /libbar.a\s+gives bar.o for bar/);
  await expect(page, ".output", /bar from bar.o/);
  await screenshot(page, "quiz");
  await press(page, "Move foo.o later");
  await keys(page, "Enter");
  await expect(page, "#link-errors", /undefined reference to .(bar|fun1)/);
  await expect(page, "#sets tr:last-child td:last-child", /fun1/);
});

test("pointers get arrows, in the dark and on a narrow screen", async () => {
  for (const [name, width, colorScheme] of [
    ["dark", 1400, "dark"],
    ["narrow", 380, "light"],
  ] as const) {
    const page = await example("Address space", { colorScheme, viewport: { width, height: 800 } });
    await page.locator("#example").blur();
    await keys(page, "n", "n", "n", "n");
    await expect(page, ".heap", /400 B\s+malloc in main, line 10/);
    assert.equal(await page.locator(".shaft.variable").count(), 2);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
    await screenshot(page, name);
  }
});

test("an endless loop can be stopped, and a crash explains itself", async () => {
  const page = await example("Soft modularity");
  await page.fill("#arguments", "loop");
  await press(page, START);
  await page.getByRole("button", { name: RUN }).click();
  await page.waitForTimeout(500);
  await press(page, "Stop the program");
  await expect(page, ".status", /In work at faulty.c:16/);
  await page.fill("#command", "print counts");
  await keys(page, "Enter");
  await expect(page, ".answer", /counts = \{1, 1\}/);
  await page.fill("#arguments", "null");
  await press(page, START, RUN);
  await expect(page, ".answer", /`table` is NULL/);
});

const HOSTILE = `#include <stdio.h>
/* </script><img src=x onerror="alert(1)"> <!-- */
int shout(const char *text) __asm__("\\"<img src=y>\\"");
int shout(const char *text) { return printf("</script><b>%s</b> é\\n", text); }
int main(int argc, char **argv) {
    char line[80];
    return shout(fgets(line, sizeof line, stdin) ? line : argv[argc - 1]) < 0;
}
`;

test("a static glibc program is dropped in, and its text stays text", async () => {
  writeFileSync(`${scratch}/hostile.c`, HOSTILE);
  shell("gcc -g -static hostile.c -o hostile && gcc hostile.c -o dynamic");
  const page = await open(site);
  await addFiles(page, "hostile", "hostile.c");
  await page.fill("#stdin", "<i>typed");
  await press(page, START, "Step forwards");
  await expect(page, ".source", /<\/script><img src=x/);
  await expect(page, ".code", /printf/);
  await press(page, RUN);
  await expect(page, ".output", /^<\/script><b><i>typed<\/b> é/);
  await expect(page, ".regions", /<img src=y>/);
  assert.equal(await page.locator("main img, main b, main i").count(), 0);
  await addFiles(page, "dynamic");
  await expect(page, "#error", /link it with -static/);
});

test("a trace replays a run, and its text stays text", async () => {
  shell("mini64 trace --html hostile.html ./hostile '<u>' </dev/null");
  const page = await open(`file://${scratch}/hostile.html`);
  await keys(page, "ArrowRight");
  await expect(page, ".source .current", /int shout/);
  await keys(page, "End");
  await expect(page, ".output", /^<\/script><b><u><\/b> é/);
  await keys(page, "Home");
  await expect(page, ".output", /^$/);
  assert.equal(await page.locator("main img, main b, main u").count(), 0);
});

test("a trace can be narrowed, and says when it is cut short", async () => {
  shell(
    'cd "$REPOSITORY" && mini64 trace --html "$OLDPWD/part.html" --from nth --to null.c:13 programs/crashes/null.o',
  );
  let page = await open(`file://${scratch}/part.html`);
  await keys(page, "ArrowRight", "ArrowRight");
  await screenshot(page, "trace");
  await keys(page, "End");
  await expect(page, ".status", /In nth at null.c:13/);
  const said = shell('mini64 trace --html long.html --max-steps 40 "$REPOSITORY/programs/crashes/recursion.o" 2>&1');
  assert.match(said, /stops after 40 steps; choose a part with --from and --to/);
  page = await open(`file://${scratch}/long.html`);
  await expect(page, "p.warning", /stops after 40 steps/);
});

test("the corpus gives the command line's output, count and digest", async () => {
  const corpus = `${repository}/tests/run/corpus`;
  type Figures = { digest: string; instructions: number; stdout: string[] };
  const recorded = JSON.parse(readFileSync(`${corpus}/recorded.json`, "utf8")) as Record<string, Figures>;
  const page = await open(site);
  for (const [name, figures] of Object.entries(recorded)) {
    const [program = "", seed = ""] = name.split(", seed ");
    shell(`cp '${corpus}/${program}' guest && touch -d @1000 guest`);
    await addFiles(page, "guest");
    await page.fill("#arguments", program !== "races" ? "" : seed === "0" ? "deadlock" : "unlocked");
    await page.fill("#stdin", program === "relay" ? "one\na longer line\nend" : "");
    await page.fill("#seed", seed);
    await page.fill("#entropy", "1");
    await press(page, START, RUN);
    assert.deepEqual(
      ((await page.locator(".output").textContent()) ?? "").split("\n").slice(0, figures.stdout.length),
      figures.stdout,
      name,
    );
    await expect(page, ".status", new RegExp(` ${figures.instructions.toLocaleString("en")} instructions`));
    await expect(page, "#digest", new RegExp(figures.digest));
  }
});

test("the download is under 2 MB compressed", () => {
  const files = readdirSync(`${repository}/target/site`, { withFileTypes: true }).filter((entry) => entry.isFile());
  const sizes = files.map(({ name }) => gzipSync(readFileSync(`${repository}/target/site/${name}`)).length);
  assert.ok(sizes.length >= 5 && sizes.reduce((a, b) => a + b) < 2_000_000, String(sizes));
});
