import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { MARKUP, column, dbg, json, open, painted, path, shows, steps, write } from "./harness.js";

// On `alpha`, bf16 gets slower at the third commit. The other machine has no fp32 run, and one that failed.
[
  ["alpha", "bf16", 0, 8, 400], ["alpha", "bf16", 1, 8, 401], ["alpha", "bf16", 2, 12, 500], ["alpha", "bf16", 3, 8, 502],
  ["alpha", "fp32", 2, 8, 1090], ["alpha", "fp32", 3, 8, 1100], [MARKUP, "bf16", 3, 8, 200], [MARKUP, "bf16", 3, 20, 10, "failed"],
].forEach(([host, variant, commit, count, us, status = "ok"], at) => {
  write("trace.json", steps(count, MARKUP, us));
  dbg("import", "trace.json", "--tag", `variant=${variant}`);
  dbg("save", "draft", "--summary", "--force");
  const summary = JSON.parse(readFileSync(path("store/draft.gpu.json"), "utf8"));
  Object.assign(summary.meta, { host, status, git_commit: `commit${commit}`, git_commit_time: String(commit), git_subject: MARKUP });
  write(`runs/run${at}.gpu.json`, JSON.stringify(summary));
});

const choose = (page, label, text) => page.getByLabel(label, { exact: true }).selectOption({ label: text }).then(() => painted(page));

test("each machine has a card, and each series a chart with the points and changes of the JSON", async (t) => {
  const [page, history] = [await open(t, ["history", "runs"]), json("history", "runs")];
  assert.deepEqual(await page.locator(".card h3").allTextContents(), [`${MARKUP}1 failed`, "alphano failures"]);
  assert.deepEqual(await page.locator(".trend h3 span").allTextContents(), history.series.map((series) => series.name));
  const series = history.series.find(({ changes }) => changes.length > 0);
  const chart = page.locator(".trend", { hasText: series.name });
  assert.equal(await chart.locator("circle").count(), 4);
  for (const [at, point] of series.points.entries()) {
    await chart.locator("circle").nth(at).hover();
    assert.equal(await page.innerText("#tip b"), point.label);
    shows(await page.innerText("#tip dl"), point.value_ns);
  }
  assert((await chart.locator("li").innerText()).startsWith(`+20% at commit2 “${MARKUP}”`));

  await choose(page, "time of", "relu");
  shows(await chart.locator("h3 b").innerText(), 100_000);
  assert.equal(await chart.locator("li").count(), 0);
});

test("the filters select what the flags select", async (t) => {
  const page = await open(t, ["history", "runs"]);
  const agrees = async (...flags) => {
    const { runs, series, leaderboard } = json("history", "runs", "--by", "machine,variant", ...flags);
    assert.deepEqual((await column(page, "runs", "session")).sort(), runs.map((run) => run.name).sort());
    assert.equal(await page.locator(".trend").count(), series.length);
    if (leaderboard.rows.length === 0) return;
    assert.deepEqual(await column(page, "leaderboard", "session"), leaderboard.rows.map((row) => runs[row.cells[0].run].name));
    (await column(page, "leaderboard", "time")).forEach((text, at) => shows(text, leaderboard.rows[at].cells[0].value_ns));
  };
  await agrees();
  await choose(page, "variant", "bf16");
  await agrees("--tag", "variant=bf16");
  await choose(page, "machine", MARKUP);
  await choose(page, "status", "ok");
  await agrees("--tag", "variant=bf16", "--machine", MARKUP, "--status", "ok");
  assert.deepEqual(await page.locator(".card h3 span").allInnerTexts(), ["1 failed"]);
  await choose(page, "status", "failed");
  await agrees("--status", "failed");
});

test("a pivot has the speed-ups of the JSON and a dash where a variant is missing, and sorts", async (t) => {
  const words = ["history", "runs", "--pivot", "variant", "--baseline", "variant=fp32"];
  const [page, { rows }] = [await open(t, words), json(...words).leaderboard];
  assert.deepEqual(await column(page, "leaderboard", "machine"), rows.map((row) => row.key[0]));
  assert.deepEqual(await column(page, "leaderboard", "fp32"), ["-", "1.20 ms"]);
  assert.deepEqual(await column(page, "leaderboard", "speed-up"), ["-", `${rows[1].cells[1].speedup.toFixed(2)}x`]);
  await page.getByRole("button", { name: "bf16" }).click();
  assert.deepEqual(await column(page, "leaderboard", "machine"), ["alpha", MARKUP]);
  await choose(page, "layout", "variant side by side, against bf16");
  assert.deepEqual(await column(page, "leaderboard", "speed-up"), ["-", "0.50x"]);
});

test("no sessions give a friendly page, which names the file that could not be read", async (t) => {
  write("none/broken.gpu.db", "not a session");
  const page = await open(t, ["history", "none"]);
  assert.match(await page.innerText("main"), /broken\.gpu\.db[^]*No sessions in none yet/);
});
