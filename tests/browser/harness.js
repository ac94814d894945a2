// Runs the real binary in a folder of its own, and opens what it wrote in Chromium.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const { DBG_BINARY, CHROMIUM } = process.env;
assert(DBG_BINARY && CHROMIUM, "run these tests with .ci/browser PATH_TO_DBG");

/** If it ever became markup, it would make an element, ask for a file, and run. */
export const MARKUP = '</script><img id="injected" src="missing.png" onerror="console.error(1)">&amp;';

const folder = mkdtempSync(join(tmpdir(), "dbg-browser-"));
const browser = await chromium.launch({
  executablePath: CHROMIUM,
  args: ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

export const path = (name) => join(folder, name);
export const example = (name) => fileURLToPath(new URL(`../../examples/traces/${name}`, import.meta.url));

export function write(name, content) {
  mkdirSync(dirname(path(name)), { recursive: true });
  writeFileSync(path(name), content);
}

/** Status 1 is `diff` finding a regression. */
export function dbg(...words) {
  const env = { ...process.env, DBG_GPU_DIR: path("store") };
  const { status, stdout, stderr } = spawnSync(DBG_BINARY, ["gpu", ...words], { cwd: folder, env, encoding: "utf8", maxBuffer: 1 << 28 });
  assert(status === 0 || (status === 1 && words[0] === "diff"), stderr);
  return stdout;
}

export const json = (...words) => JSON.parse(dbg(...words, "--json"));

/** Writes a page with `words`, and opens it. The test fails if the page logs anything or asks for anything. */
export async function open(t, words, options = {}) {
  dbg(...words, "-o", "page.html");
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, offline: true, ...options });
  const [url, faults] = [pathToFileURL(path("page.html")).href, []];
  page.on("console", (message) => faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("request", (request) => request.url() !== url && faults.push(`request for ${request.url()}`));
  t.after(async () => {
    const injected = await page.locator("#injected").count();
    await page.close();
    assert.deepEqual({ faults, injected }, { faults: [], injected: 0 });
  });
  await page.goto(url);
  if (options.javaScriptEnabled === false) return page;
  await page.waitForSelector("footer");
  await painted(page);
  return page;
}

/** A chart is drawn in the frame after the one that gave it its width. */
export const painted = (page) => page.evaluate(async () => {
  for (let frame = 0; frame < 4; frame++) await new Promise(requestAnimationFrame);
});

/** The texts of one column of the first table in a section. */
export const column = (page, id, header) => page.locator(`#${id} table`).first().evaluate((table, header) => {
  const at = [...table.tHead.rows[0].cells].findIndex((cell) => cell.textContent === header);
  return [...table.tBodies[0].rows].map((row) => row.cells[at].textContent);
}, header);

const UNITS = { ns: 1, us: 1e3, ms: 1e6, s: 1e9, B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 };

/** The first amount in `text` is `exact`, to the digits that it shows. */
export function shows(text, exact) {
  const [, digits, decimals = "", unit] = text.match(/([-+]?\d+(?:\.(\d+))?) (ns|us|ms|s|[KMG]iB|B)(?![a-z])/);
  assert(Math.abs(digits * UNITS[unit] - exact) <= 0.5001 * UNITS[unit] / 10 ** decimals.length, `${text} is not ${exact}`);
}

/** A PyTorch trace of `[name, start, duration]` in microseconds. Each kernel is launched 1 us before it starts. */
export function trace({ kernels, regions = [], operators = [] }) {
  const event = (cat, [name, start, dur], args) => ({ ph: "X", cat, name, pid: 1, tid: 1, ts: 1000 + start, dur, args });
  const traceEvents = [
    ...regions.map((region) => event("user_annotation", region)),
    ...operators.map((operator) => event("cpu_op", operator)),
    ...kernels.flatMap((kernel, at) => [
      event("cuda_runtime", ["cudaLaunchKernel", kernel[1] - 1, 0.5], { correlation: at + 1 }),
      event("kernel", kernel, { correlation: at + 1, device: 0, stream: 7, grid: [4096, 1, 1], block: [256, 1, 1] }),
    ]),
  ];
  return JSON.stringify({ deviceProperties: [{ id: 0, name: "Test GPU" }], traceEvents });
}

/** Steps of 2 ms, each with a kernel of `firstUs` and one of 100 us. */
export function steps(count, firstName, firstUs) {
  const starts = Array.from({ length: count }, (_, at) => 2000 * at);
  return trace({
    regions: starts.flatMap((start) => [["step", start, 1900], [MARKUP, start + 1, 1200]]),
    kernels: starts.flatMap((start) => [[firstName, start + 10, firstUs], ["relu", start + 1500, 100]]),
  });
}
