// The dashboard: filters over machines, trends, the leaderboard and the runs.
import { choice, factList, h } from "./dom.js";
import { blockElement, note, pageData, section, showPage, warningList } from "./frame.js";
import { keyOf, leaderboard } from "./leaderboard.js";
import { numbers, sortableTable } from "./table.js";
import { trendCard } from "./trends.js";
import { count, counted, date, time } from "./units.js";

/** More charts than this are slow to draw, and too many to read. */
const MOST_CHARTS = 60;

const { history: past, other_trends: otherTrends, answer, warnings, version } = /** @type {Dashboard} */ (pageData());
const tagKeys = [...new Set(past.runs.flatMap((run) => Object.keys(run.tags)))].filter((key) => key !== "machine").sort();
const metrics = [{ kernel: past.kernel, series: past.series }, ...otherTrends];
const [cards, charts, board] = [h("div", { class: "cards" }), h("div", { class: "pair" }), h("div")];
const readout = h("output");
/** @type {Map<string, string>} */
const wanted = new Map();
let [wantedStatus, metric] = ["", metrics[0]];
/** @type {import("./leaderboard.js").Layout} */
let layout = past.leaderboard ?? { by: ["machine", ...tagKeys], pivot: null, baseline: null };

/** @type {import("./table.js").Column<Run>[]} */
const runColumns = [
  { header: "recorded (UTC)", key: (run) => run.created_ms, cell: (run) => date(run.created) },
  { header: "session", key: (run) => run.name },
  { header: "machine", key: (run) => run.machine },
  { header: "tags", key: (run) => tagKeys.flatMap((key) => (Object.hasOwn(run.tags, key) ? [`${key}=${run.tags[key]}`] : [])).join(" ") },
  { header: "commit", key: (run) => run.commit && `${run.commit.slice(0, 7)}${run.dirty ? " (dirty)" : ""}` },
  {
    header: "status",
    key: (run) => run.status,
    cell: (run) => (run.status === "ok" ? "ok" : h("b", { class: "bad" }, `failed${run.exit_status === null ? "" : ` (${run.exit_status})`}`)),
  },
  numbers("steps", (run) => run.steps || null, count),
  numbers(past.kernel ? "kernel" : "GPU work", (run) => run.value_ns, time),
  numbers("wall", (run) => run.wall_ns, time),
];
const runTable = sortableTable(runColumns, { sortBy: "recorded (UTC)" });

/**
 * Failures are counted whatever the status filter says.
 * @param {Machine} machine
 * @param {Run[]} selected
 */
function machineCard(machine, selected) {
  const own = selected.filter((run) => run.machine === machine.name);
  const isWhole = [...wanted].every(([key, value]) => key === "machine" && value === machine.name);
  const { runs, failed } = isWhole ? machine : { runs: own.length, failed: own.filter((run) => run.status !== "ok").length };
  return runs === 0 ? [] : h("div", { class: "card" },
    h("h3", {}, machine.name, h("span", { class: failed ? "bad" : "good" }, failed ? `${count(failed)} failed` : "no failures")),
    factList([["GPU", machine.gpu], ["driver", machine.driver], ["CUDA", machine.cuda], ["runs", count(runs)], ["last run", date(machine.last_run)]]));
}

function refresh() {
  const selected = past.runs.filter((run) => [...wanted].every(([key, value]) => keyOf(run, key) === value));
  const shown = new Set(selected.filter((run) => !wantedStatus || run.status === wantedStatus));
  const series = metric.series.filter(({ points }) => points.some((point) => point.runs.some((at) => shown.has(past.runs[at]))));
  readout.textContent = `${count(shown.size)} of ${counted(past.runs.length, "run")}`;
  cards.replaceChildren(...past.machines.flatMap((machine) => machineCard(machine, selected)));
  charts.replaceChildren(...series.slice(0, MOST_CHARTS).map((one) => trendCard(one, past.runs)));
  if (series.length === 0) charts.append(note("No successful run matches."));
  if (series.length > MOST_CHARTS) charts.append(note(`and ${count(series.length - MOST_CHARTS)} more; filter to see them`));
  board.replaceChildren(leaderboard([...shown], layout));
  runTable.show([...shown]);
}

/**
 * A menu that redraws the page.
 * @param {string} label
 * @param {string[]} texts The first is chosen at the start.
 * @param {(at: number) => void} choose
 */
function menu(label, texts, choose) {
  return choice(label, texts.map((text, at) => [String(at), text]), (at) => {
    choose(Number(at));
    refresh();
  });
}

/** @param {string} key */
function valuesOf(key) {
  return [...new Set(past.runs.flatMap((run) => keyOf(run, key) ?? []))].sort();
}

/** @param {string} key */
function keyFilter(key) {
  const values = valuesOf(key);
  return menu(key, ["all", ...values], (at) => (at ? wanted.set(key, values[at - 1]) : wanted.delete(key)));
}

/** Offers each tag as a pivot, and each of its values as the baseline, after the layout that was asked for. */
function layoutMenu() {
  const keys = ["machine", ...tagKeys];
  const layouts = [layout, ...keys.flatMap((pivot) => {
    const [by, values] = [keys.filter((key) => key !== pivot), valuesOf(pivot)];
    /** @type {import("./leaderboard.js").Layout[]} */
    const pivots = values.map((value) => ({ by, pivot, baseline: [pivot, value] }));
    return values.length > 1 && values.length <= 8 ? pivots : [];
  })];
  const texts = layouts.map(({ by, pivot, baseline }) =>
    `${pivot ? `${pivot} side by side` : `by ${by.join(", ")}`}${baseline ? `, against ${baseline[1]}` : ""}`);
  return menu("layout", texts, (at) => (layout = layouts[at]));
}

/** @param {{kernel: KernelName | null}} shown */
const metricName = ({ kernel }) => kernel?.short_name ?? "all GPU work";
const statuses = ["", "ok", "failed"];
const dashboardParts = () => [
  h("div", { class: "toolbar", id: "filters" }, ...["machine", ...tagKeys].map(keyFilter),
    menu("status", statuses.map((name) => name || "all"), (at) => (wantedStatus = statuses[at])), readout),
  section("machines", "Machines", cards),
  section("trends", "Trends",
    h("div", { class: "toolbar" }, menu("time of", metrics.map(metricName), (at) => (metric = metrics[at]))), charts,
    note(`A point is the median of a commit's runs. A change is a move of over ${past.threshold_pct}%, and over the series' own noise.`)),
  section("leaderboard", "Leaderboard", h("div", { class: "toolbar" }, layoutMenu()), board,
    note(`Time of ${metricName(past)} per step. A cell shows its successful run with the most steps, then the newest.`)),
  section("runs", "Runs", runTable.element),
];
const emptyState = note("Keep runs with dbg gpu collect --save NAME --tag KEY=VALUE -- COMMAND, and make this page again.");
showPage({ title: "GPU history", version, facts: [["from", past.places.join(", ")]] },
  [warningList(warnings), blockElement(answer), ...(past.machines.length > 0 ? dashboardParts() : [emptyState])]);
refresh();
