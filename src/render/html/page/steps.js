// The kinds of step, and a bar for each step that leads to it in the timeline.
import { keyList } from "./bars.js";
import { multiples, plot, roundStep } from "./chart.js";
import { UNSTEADY_COLOUR, button, h, onWidth, reachable, stepColour, svg, swatch, withTip } from "./dom.js";
import { note, reduced, section } from "./frame.js";
import { cellsOfRow, fixedTable, numbers } from "./table.js";
import { count, time } from "./units.js";

/** A step that compiles can take a thousand times as long. The axis ends this far above the slowest steady one. */
const HEADROOM = 1.3;

/** @param {Step} step Until host and GPU are both done with it, without its wait for earlier steps. */
const lengthOf = (step) => step.length_ns;
/** @param {Step} step */
const stepName = ({ kind, number, rank }) => `${kind} ${count(number)}${rank === null ? "" : ` of rank ${rank}`}`;

/**
 * @param {Step} step
 * @param {Reveal} reveal
 */
export function revealStep({ start_ns: start, wall_ns: ns, view_ns: [from, until], rank }, reveal) {
  reveal({ from, to: from === start ? start + ns : until, until, rank });
}

/**
 * @param {StepData} steps
 * @param {Reveal} reveal
 * @param {number} width
 */
function stepChart({ bars }, reveal, width) {
  const steady = bars.filter((step) => step.state === "steady");
  const top = HEADROOM * Math.max(1, ...(steady.length > 0 ? steady : bars).map(lengthOf));
  const { element, x, y, box } = plot({ width, height: 170, name: "The length of each step" },
    { from: 0, to: bars.length, ticks: [], label: String },
    { from: 0, to: top, ticks: multiples(0, top, roundStep(top / 5)), label: time });
  const room = (box.right - box.left) / bars.length;
  const wide = Math.min(36, room > 4 ? room * 0.8 : room);
  const groups = bars.map((step, at) => {
    const left = x(at + 0.5) - wide / 2;
    const fill = step.state === "steady" ? stepColour(step.kind) : UNSTEADY_COLOUR;
    /** @type {(ns: number, opacity: number) => SVGElement} */
    const bar = (ns, opacity) => svg("rect", { x: left, width: wide, y: y(Math.min(ns, top)), height: y(0) - y(Math.min(ns, top)), fill, opacity });
    const group = svg("g", { class: "step" },
      svg("rect", { class: "reach", x: x(at), width: room, y: box.top, height: box.bottom - box.top }),
      bar(lengthOf(step), 0.4), bar(step.gpu_ns, 1),
      lengthOf(step) > top && svg("text", { x: x(at + 0.5), y: box.top - 4, "text-anchor": "middle" }, room > 48 ? time(lengthOf(step)) : "↑"),
      room > 24 && svg("text", { x: x(at + 0.5), y: box.bottom + 16, "text-anchor": "middle" }, String(step.number)));
    group.addEventListener("click", () => revealStep(step, reveal));
    return withTip(group, stepName(step), [
      ["length", time(lengthOf(step))], ["on the host", time(step.wall_ns)], ["GPU work", time(step.gpu_ns)], ["state", step.state],
      ["launches", count(step.launches)], ["syncs", count(step.syncs)],
    ]);
  });
  reachable(groups);
  element.append(...groups);
  return element;
}

/**
 * @param {StepKind[]} kinds
 * @param {StepData} steps
 * @param {Reveal} reveal
 */
function kindTable(kinds, steps, reveal) {
  /** @type {(kind: StepKind, which: "typical" | "slowest") => import("./dom.js").Child} */
  function example(kind, which) {
    const step = steps.kinds.find((own) => own.slowest.kind === kind.name)?.[which];
    return step && button(`${stepName(step)}: ${time(lengthOf(step))}`, () => revealStep(step, reveal), { class: which });
  }
  /** @type {import("./table.js").Column<StepKind>[]} */
  const columns = [
    { header: "kind", key: (kind) => kind.name, cell: (kind) => h("span", {}, swatch(stepColour(kind.name)), kind.name) },
    numbers("steps", (kind) => kind.count, count),
    numbers("steady", (kind) => kind.steady, count),
    numbers("a step", (kind) => Math.max(kind.wall_ns, kind.gpu_ns), time),
    numbers("its GPU work", (kind) => kind.gpu_ns, time),
    numbers("GPU work in all", (kind) => kind.total_gpu_ns, time),
    { header: "a typical one", key: () => null, cell: (kind) => example(kind, "typical"), isNumber: true },
    { header: "the slowest steady one", key: () => null, cell: (kind) => example(kind, "slowest"), isNumber: true },
  ];
  return fixedTable(columns, kinds.map((kind) => h("tr", {}, ...cellsOfRow(columns, kind))));
}

/**
 * @param {StepKind[]} kinds
 * @param {StepData} steps
 * @param {Reveal} reveal
 */
export function stepSection(kinds, steps, reveal) {
  const holder = h("div", { class: "holder" });
  onWidth(holder, (width) => holder.replaceChildren(stepChart(steps, reveal, width)));
  const states = [...new Set(steps.bars.map((step) => step.state))].filter((state) => state !== "steady");
  const keys = kinds.map(({ name }) => ({ name, colour: stepColour(name) }));
  if (states.length > 0) keys.push({ name: states.join(" or "), colour: UNSTEADY_COLOUR });
  const { rank } = steps.bars[0];
  return section("steps", "Steps", kinds.length > 0 && kindTable(kinds, steps, reveal), holder, keyList(keys),
    note(`A bar is a step${rank === null ? "" : ` of rank ${rank}`}: solid up to its GPU work, and pale up to its length. `
      + "Click one to see it in the timeline."),
    steps.per_bar > 1 && reduced(`Each bar is the longest of ${count(steps.per_bar)} steps.`));
}
