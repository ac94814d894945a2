// The parts of the report that say where in the program the time and the memory go.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  addressHas, choose, click, column, count, find, hover, isInSight, json, loaded, open, repositoryFile, session, shows, text, texts, write,
} from "./harness.js";
import { recordOnStandIns } from "./stand-ins.js";
import { tipsDownTheMiddle, view } from "./timeline-probes.js";
import { MARKUP, hostAhead, ranked, times, trace } from "./traces.js";

// workloads/modules.py on an H100. Each step sleeps for 50 ms on line 36.
const MODEL = session("model", repositoryFile("tests/data/sessions/modules.gpu.db.zst"));
const STEADY = json("stats", ...MODEL).steps.steady;

const panel = async (page) => (await text(page, ".panel")).replaceAll("\n", " ");
const cellOf = async (page, id, header, at) => (await column(page, id, header))[at];

/** Three requests of a prefill and five decodes. The ninth decode takes twice as long. */
function generation() {
  const regions = [];
  const kernels = [];
  let start = 0;
  for (const at of times(18, 1)) {
    const isPrefill = at % 6 === 0;
    const us = isPrefill ? 3000 : at === 10 ? 2000 : 1000;
    regions.push([isPrefill ? "execute_context_1(512)_generation_0(0)" : "execute_context_0(0)_generation_1(1)", start, us - 1]);
    kernels.push([isPrefill ? "gemm" : "gemv", start + 10, isPrefill ? 1500 : 600], ["relu", start + us - 150, 100]);
    start += us;
  }
  return trace({ regions, kernels });
}

test("each kind of step has the figures of `stats`, and leads to its slowest in the timeline's row of steps", async (t) => {
  write("generation.json", generation());
  const own = session("generation", "generation.json");
  const page = await open(t, ["report", ...own]);
  const kinds = json("stats", ...own).step_kinds;
  const { steps, slowest } = json("steps", ...own);
  assert.deepEqual(await column(page, "steps", "kind"), ["decode", "prefill"]);
  for (const [at, kind] of kinds.entries()) {
    assert.equal(await cellOf(page, "steps", "steady", at), String(kind.steady));
    shows(await cellOf(page, "steps", "its GPU work", at), kind.gpu_ns);
    shows(await cellOf(page, "steps", "the slowest steady one", at), kind.longest_ns);
  }
  assert.equal(await count(page, "#steps .step"), steps.length);

  assert.equal(slowest.step, 9);
  for (const [selector, label] of [["#steps button.slowest", ""], ["#timeline button", "Slowest step"]]) {
    await click(page, "#timeline button", "Whole run");
    await click(page, selector, label);
    assert.match(await panel(page), /^decode 9 Host, steps/);
    shows(await panel(page), slowest.wall_ns);
    assert((await view(page)).width < 1.5 * slowest.wall_ns);
  }
  await click(page, "#steps .step:last-child");
  assert((await tipsDownTheMiddle(page)).some((tip) => tip.startsWith("decode 15 duration")));
});

test("where the host is far ahead, a step is shown where the GPU runs it", async (t) => {
  write("ahead.json", hostAhead());
  const page = await open(t, ["report", "-s", "ahead.json"]);
  await click(page, "#steps .step:last-child");
  assert.match(await panel(page), /^step 8 GPU 0, steps .*duration 1.00 ms/);
  assert((await view(page)).width < 1_500_000);
});

test("the source has each line's figures of `lines`, in the file's order, for a step or for the run", async (t) => {
  const page = await open(t, ["report", ...MODEL]);
  const agrees = async (steps, ...flags) => {
    const numbers = await column(page, "source", "line");
    const cells = Object.fromEntries(await Promise.all(["code", "GPU", "idle", "syncs"].map(async (name) => [name, await column(page, "source", name)])));
    assert.deepEqual(numbers, numbers.toSorted((a, b) => a - b));
    for (const line of json("lines", ...MODEL, ...flags).lines) {
      const at = numbers.indexOf(line.source_line.match(/\((\d+)\)/)[1]);
      assert.equal(cells.code[at], line.text);
      if (line.gpu_ns) shows(cells.GPU[at], line.gpu_ns / steps);
      if (line.idle_ns) shows(cells.idle[at], line.idle_ns / steps);
      assert.equal(Number(cells.syncs[at]), line.syncs / steps);
    }
  };
  assert.match(await text(page, "#source p.strong"), /^modules.py:36 costs the most/);
  await agrees(STEADY, "--steady");
  // Line 43 calls the loader and the model, so all but the optimizer is in it or in its calls.
  const { lines } = json("lines", ...MODEL, "--steady");
  const called = lines.filter((line) => !/\((43|44|46)\)/.test(line.source_line)).reduce((sum, line) => sum + line.gpu_ns + line.idle_ns, 0);
  shows(await cellOf(page, "source", "in its calls", (await column(page, "source", "line")).indexOf("43")), called / STEADY);
  await choose(page, "times of", "the whole run");
  await agrees(1);

  await click(page, ".findings button.link", "modules.py:36");
  assert.match(await text(page, '#source [aria-current="true"]'), /time\.sleep[^]*49\.\d ms/);
  assert(await isInSight(page, '#source [aria-current="true"]'));
});

test("the modules are the tree of `modules`, which folds and stays so", async (t) => {
  const page = await open(t, ["report", ...MODEL]);
  const { modules } = json("modules", ...MODEL, "--steady");
  assert.deepEqual(await column(page, "modules", "module"), ["Net", "layers.* ×2", "mlp ×2", "* ×4", "* ×2", "norm ×2", "head"]);
  for (const [header, field] of [["total", "total_ns"], ["forward", "forward_ns"], ["backward", "backward_ns"]]) {
    (await column(page, "modules", header)).forEach((cell, at) => shows(cell, modules[at][field] / STEADY));
  }
  await click(page, "#modules td button", "layers");
  await addressHas(page, "modules.toggled");
  await page.reload();
  await loaded(page);
  assert.deepEqual(await column(page, "modules", "module"), ["Net", "layers.* ×2", "head"]);
});

test("in a library's model, the source turns to the library's lines, and a finding leads to its module", async (t) => {
  const own = session("gpt2", repositoryFile("examples/traces/gpt2.pt.trace.json.zst"));
  const page = await open(t, ["report", ...own]);
  const [top] = json("lines", "--library", "--steady", ...own).lines;
  await choose(page, "lines of", "libraries too");
  assert.equal(await text(page, "#source .file"), top.source_line.split("(")[0]);
  shows(await text(page, "#source p.strong"), top.gpu_ns / json("stats", ...own).steps.steady);
  await click(page, ".findings button", "Module");
  assert.match(await text(page, '#modules [aria-current="true"]'), /^\s*Linear/);
  assert(await isInSight(page, '#modules [aria-current="true"]'));
  assert((await column(page, "forecasts", "dbg gpu what-if")).includes("--faster Linear=2"), "a class that is spelled exactly is the module");
});

test("a gap shows the host's stack, which leads to the source", async (t) => {
  const page = await open(t, ["report", ...MODEL]);
  const [gap] = json("gaps", ...MODEL, "--steady").gaps;
  await click(page, "#gaps td button", "Show");
  shows(await panel(page), gap.duration_ns);
  assert.match(await panel(page), /line modules.py:36.* the host is blocked/);
  const own = await texts(page, ".frames .own");
  assert.match(own[0], /^modules.py:36\s+time\.sleep/);
  assert.match(own[1], /^modules.py:43\s+net\(load\(\)\)/);
  await (await find(page, ".frames button", "modules.py:43")).click();
  assert.match(await text(page, '#source [aria-current="true"]'), /^43/);
});

test("each forecast is what its command answers, and a finding's bar is as long as its forecast", async (t) => {
  const page = await open(t, ["report", ...MODEL]);
  const commands = await column(page, "forecasts", "dbg gpu what-if");
  const after = await column(page, "forecasts", "a step would take");
  assert.equal(commands[0], "--without modules.py:36");
  assert(!commands.includes("--without modules.py:43"), "that line calls all the others");
  assert(commands.includes("--graph") && commands.some((command) => command.startsWith("--faster")));
  commands.forEach((command, at) => {
    const words = command.match(/^(\S+) ?'?(.*?)'?$/).slice(1).filter(Boolean);
    shows(after[at], json("what-if", ...MODEL, ...words).forecast_step_ns);
  });
  const [finding] = json("suggest", ...MODEL).findings;
  const pct = await page.$eval(".forecast", (bar) => (100 * bar.firstChild.offsetWidth) / bar.offsetWidth);
  assert(Math.abs(pct - finding.forecast_pct) < 1, `${pct} is not ${finding.forecast_pct}`);
});

test("a forecast's caveat stands with the forecasts, and not over the page", async (t) => {
  const page = await open(t, ["report", "-s", repositoryFile("examples/traces/train-hidden-sync.sqlite.gz")]);
  assert.match(await text(page, "#forecasts"), /A CUDA graph cannot hold a sync/);
  assert.doesNotMatch((await texts(page, ".warnings")).join(), /CUDA graph/);
});

test("the memory shows the tensors in their reserve, and the holders of `memory`", async (t) => {
  const own = ["-s", repositoryFile("tests/data/formats/out-of-memory.pickle")];
  const page = await open(t, ["report", ...own]);
  const { holders, roles } = json("memory", ...own);
  assert.deepEqual(await texts(page, ".findings div > b"), json("suggest", ...own).findings.map((finding) => finding.message));
  assert.deepEqual(await column(page, "memory", "made at"), ["keep.py:11", "keep.py:10", "keep.py:5"]);
  (await column(page, "memory", "at the peak")).forEach((cell, at) => shows(cell, holders[at].bytes));
  (await texts(page, ".holders .keys li")).forEach((key, at) => shows(key, roles[at].bytes));
  await hover(page, await page.$("#memory svg"));
  assert.match(await text(page, "#tip"), /tensors\s+[\d.]+ MiB\s+reserve\s+[\d.]+ MiB/);
});

test("sampled loads and the clock stand in the summary and under their kernels in the timeline", async (t) => {
  const own = recordOnStandIns("sampled", "init [=20 push=step ns=10000000 kernel=copy kernel=gemm kernel=fma pop ] sleep=700", { STAND_IN_MHZ: "1500" });
  const page = await open(t, ["report", ...own]);
  const tiles = (await text(page, ".tiles")).replaceAll("\n", " ");
  assert(tiles.includes(`Tensor cores ${Math.round(json("stats", ...own).sampled.tensor_pct)}%`), tiles);
  assert.match(tiles, /SM clock 1,500 MHz of 2,000; held by power cap .*Power 650 W of 700 W/);
  await click(page, "#kernels .expandable", "gemm");
  await click(page, "#kernels button", "Show the longest");
  await page.keyboard.press("Escape");
  const names = (await tipsDownTheMiddle(page)).map((tip) => tip.split(" duration")[0]);
  const expected = ["gemm", "DRAM 20%", "issue 30%", "tensor cores 80%", "SM clock 1,500 MHz", "power 650 W", "power cap"];
  assert.deepEqual(names.slice(names.indexOf("gemm")), expected);
});

test("a comparison lists the lines whose cost changed, and no others", async (t) => {
  const run = (us) => trace({
    regions: times(8, 2000).map((start) => ["step", start, 1900]),
    frames: times(8, 2000).flatMap((start) => [[`net.py(7): ${MARKUP}`, start + 2, 100], ["net.py(19): head", start + 1400, 200]]),
    kernels: times(8, 2000).flatMap((start) => [["gemm", start + 10, us], ["relu", start + 1500, 100]]),
  });
  write("before.json", run(400));
  write("after.json", run(500));
  const page = await open(t, ["report", "-s", "after.json", "--base", "before.json"]);
  assert.deepEqual(await texts(page, "#changed-lines td"), ["+100 us", "400 us", "500 us", "GPU work", "net.py:7", MARKUP]);
  await click(page, "#changed-lines button");
  assert((await text(page, '#source [aria-current="true"]')).includes(MARKUP));
});

test("with ranks, the page says who is late and why, and what its times are sums over", async (t) => {
  for (const rank of [0, 1]) write(`ranks/rank${rank}.json`, ranked(rank));
  const own = session("ranks", "ranks");
  const page = await open(t, ["report", ...own]);
  const { late, ranks, collectives } = json("ranks", ...own);
  assert.equal(late.rank, 1);
  for (const place of ["#summary p.lead", "#ranks p.strong"]) {
    assert.match(await text(page, place), /wait longest for rank 1/);
    shows(await text(page, place), late.caused_wait_ns);
  }
  assert.match(await text(page, "#ranks p.plain"), /more in gemm_long/);
  assert(!(await texts(page, "#summary th")).includes("span"));
  for (const place of ["#summary p.lead", "#ranks h3"]) assert.match(await text(page, place), /^In all of the run/);
  assert.deepEqual(await column(page, "ranks", "rank"), ["1", "0"]);
  (await column(page, "ranks", "compute")).forEach((cell, at) => shows(cell, ranks[1 - at].compute_ns));
  shows(await cellOf(page, "ranks", "true latency", 0), collectives[0].latency_ns);
});

test("in a job too large to draw, the late rank is found among all", async (t) => {
  for (const rank of times(20, 1)) write(`job/rank${rank}.json`, ranked(rank, { late: 18, streams: 0 }));
  const own = session("job", "job");
  const page = await open(t, ["report", ...own], { address: "#?ranks.all=1" });
  assert.match(await text(page, "#summary p.lead"), /^In all steady steps: The others wait longest for rank 18/);
  shows(await text(page, "#ranks p.strong"), json("ranks", "--steady", ...own).late.caused_wait_ns);
  const ranks = await column(page, "ranks", "rank");
  assert.deepEqual([ranks[0], ranks.length], ["18", 20]);
});

test("on a phone's screen, no part of a model's report is wider than the page", async (t) => {
  const page = await open(t, ["report", ...MODEL], { width: 420 });
  await click(page, "#gaps td button", "Show");
  assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  assert(await isInSight(page, ".panel"));
});
