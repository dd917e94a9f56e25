// Serves the built site on loopback, and opens it in the Chromium that is on PATH or in CHROMIUM.

import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

import { context } from "esbuild";
import { type BrowserContextOptions, type Page, chromium } from "playwright-core";

export const repository = resolve("..");
export const scratch = mkdtempSync(join(tmpdir(), "mini64-web-"));
const screenshots = join(repository, "target/screenshots");

/** Runs a command line in the scratch folder, with mini64's programs on PATH. */
export function shell(line: string): string {
  const env = { ...process.env, PATH: `${repository}/target/debug:${process.env.PATH}`, REPOSITORY: repository };
  return execFileSync("sh", ["-c", line], { cwd: scratch, env, encoding: "utf8", stdio: "pipe" });
}

const server = await context({});
const { port } = await server.serve({ servedir: join(repository, "target/site"), host: "127.0.0.1", port: 0 });
export const site = `http://127.0.0.1:${port}/`;
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? shell("command -v chromium").trim() });

export async function close(): Promise<void> {
  await Promise.all([browser.close(), server.dispose()]);
  rmSync(scratch, { recursive: true });
}

/** Scripts' errors, and requests that go anywhere else. */
export const problems: string[] = [];

export async function open(url: string, options: BrowserContextOptions = {}): Promise<Page> {
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, ...options });
  page.setDefaultTimeout(120_000);
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("request", (request) => request.url().replace("blob:", "").startsWith(url) || problems.push(request.url()));
  await page.goto(url);
  await settle(page);
  return page;
}

export async function settle(page: Page): Promise<void> {
  await page.locator("main:not([aria-busy=true])").waitFor();
}

export async function press(page: Page, ...labels: string[]): Promise<void> {
  for (const name of labels) {
    await page.getByRole("button", { name, exact: true }).first().click();
    await settle(page);
  }
}

export async function addFiles(page: Page, ...paths: string[]): Promise<void> {
  await page.setInputFiles(
    "#files",
    paths.map((path) => resolve(scratch, path)),
  );
  await settle(page);
}

export async function screenshot(page: Page, name: string): Promise<void> {
  mkdirSync(screenshots, { recursive: true });
  await page.screenshot({ path: join(screenshots, `${name}.png`), fullPage: true });
}

export const RUN = "Run to a breakpoint or the end";
export const START = "Start again with these";
