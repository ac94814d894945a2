// With `--base`: the verdict, both sides as bars, and the causes.
import { h, styled, swatch } from "./dom.js";
import { blockElement, section } from "./frame.js";
import { share, signedTime, time } from "./units.js";

const SIDE_COLOURS = ["#aab2c0", "#6c9ef8"];
const MOST_PHASES = 5;

/** @param {Diff} diff */
function sideBars({ gpu, phases, basis, base, new: now }) {
  const rows = [{ ...gpu, name: basis === "step" ? "GPU work per step" : "GPU work" }, ...phases.slice(0, MOST_PHASES)];
  const longest = Math.max(...rows.flatMap((row) => [row.before_ns, row.after_ns]));
  const lines = rows.flatMap(({ name, before_ns: before, after_ns: after, delta_ns: delta }) => [
    h("span", {}, name),
    h("div", {}, ...[before, after].map((ns, side) =>
      h("div", {}, styled(h("span"), { width: `${0.85 * share(ns, longest)}%`, background: SIDE_COLOURS[side] }), time(ns)))),
    h("b", { class: "number" }, signedTime(delta)),
  ]);
  const keys = [base, now].map(({ name }, side) => h("li", {}, swatch(SIDE_COLOURS[side]), name));
  return h("div", {}, h("ul", { class: "keys" }, ...keys), h("div", { class: "sides" }, ...lines));
}

/** @param {Answer<Diff>} diff */
export function comparisonSection({ json, blocks }) {
  const [verdict, ...remarks] = blocks.filter((block) => block.type === "text").map(blockElement);
  const [causes, ...places] = blocks.filter((block) => block.type === "table").map(blockElement);
  // A table's first column is the change, with its sign.
  for (const cell of [causes, ...places].flatMap((table) => [...(table?.querySelectorAll("td.number:first-child") ?? [])])) {
    if (/^[+-]\d/.test(cell.textContent)) cell.classList.add(cell.textContent.startsWith("+") ? "bad" : "good");
  }
  const overview = h("div", { class: "pair" }, h("div", { class: "stack" }, sideBars(json), ...places.slice(0, -1)), places.at(-1));
  return section("comparison", "Comparison", verdict, json.verdict !== "inconclusive" && overview, causes, ...remarks);
}
