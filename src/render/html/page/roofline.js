// The roofline: each kernel's rate over its arithmetic intensity, or else its two throughputs.
import { logAxis, plot } from "./chart.js";
import { colourOf, h, onWidth, svg, withTip } from "./dom.js";
import { blockElement, note, section } from "./frame.js";
import { bandwidth, flopRate, percent, time } from "./units.js";

const ROOFLINE_HEIGHT = 340;
/** Below this throughput neither unit is the limit (`Counters::BUSY_PCT`). */
const BUSY_PCT = 60;
/** Kernels that hardly compute or hardly touch memory stand at the chart's edge. */
const INTENSITIES = { least: 0.01, most: 8000 };
const RATE_RANGE = 5000;

/** @typedef {{kernel: RateRow, letter: string, across: number, up: number}} Dot */

/**
 * A dot's area grows with its kernel's time. Its letter is the one in the table.
 * @param {ReturnType<typeof plot>} chart
 * @param {Dot[]} dots
 */
function addDots({ element, x, y }, dots) {
  const longest = Math.max(1, ...dots.map(({ kernel }) => kernel.kernel_total_ns ?? 0));
  /** @type {(value: number | null, format: (value: number) => string) => string | null} */
  const known = (value, format) => (value === null ? null : format(value));
  /** @type {[number, number][]} */
  const lettered = [];
  for (const { kernel, letter, across, up } of dots) {
    const [cx, cy, r] = [x(across), y(up), 4.5 + 7 * Math.sqrt((kernel.kernel_total_ns ?? 0) / longest)];
    element.append(withTip(svg("circle", { cx, cy, r, fill: colourOf(kernel.class, kernel.short_name), opacity: 0.9 }), kernel.short_name, [
      ["total", known(kernel.kernel_total_ns, time)], ["bound", kernel.bound],
      ["arithmetic", known(kernel.tflop_s, flopRate)], ["of roof", known(kernel.roof_pct, percent)],
      ["DRAM", known(kernel.achieved_bandwidth_gb_s, bandwidth)],
      ["compute", known(kernel.compute_throughput_pct, percent)], ["memory", known(kernel.memory_throughput_pct, percent)],
    ]));
    if (lettered.some(([left, top]) => Math.abs(left - cx - r) < 10 && Math.abs(top - cy) < 11)) continue;
    lettered.push([cx + r, cy]);
    element.append(svg("text", { x: cx + r + 3, y: cy + 4, class: "label" }, letter));
  }
  return element;
}

/**
 * @param {RateRow[]} kernels
 * @param {(kernel: RateRow) => (number | null)[]} place
 * @returns {Dot[]}
 */
function dotsAt(kernels, place) {
  return kernels.flatMap((kernel, at) => {
    const [across, up] = place(kernel);
    return across === null || up === null ? [] : [{ kernel, letter: String.fromCharCode(97 + at), across, up }];
  });
}

/**
 * @param {Dot[]} dots
 * @param {Roof | null} roof
 * @param {number} width
 */
function intensityChart(dots, roof, width) {
  const memory = (roof?.memory_gb_s ?? 0) / 1e3;
  const peaks = Object.entries({ FP32: roof?.fp32_tflop_s, FP64: roof?.fp64_tflop_s })
    .flatMap(([name, rate]) => (rate && memory ? [{ name, rate }] : []));
  const floor = Math.max(...dots.map((dot) => dot.up), ...peaks.map(({ rate }) => rate)) / RATE_RANGE;
  const inView = dots.map((dot) =>
    ({ ...dot, across: Math.min(INTENSITIES.most, Math.max(INTENSITIES.least, dot.across)), up: Math.max(floor, dot.up) }));
  const across = logAxis([...inView.map((dot) => dot.across), ...peaks.flatMap(({ rate }) => [rate / memory / 10, (10 * rate) / memory])], String);
  const up = logAxis([...inView.map((dot) => dot.up), ...peaks.flatMap(({ rate }) => [rate, across.from * memory])], (rate) => String(Number(rate.toPrecision(1))));
  const chart = plot({ width, height: ROOFLINE_HEIGHT, name: "Roofline" }, { ...across, title: "FLOP per byte of DRAM traffic" }, { ...up, title: "TFLOP/s" });
  const { element, x, y, box } = chart;
  peaks.forEach(({ name, rate }, at) => element.append(
    svg("polyline", { class: "roof", points: `${box.left},${y(across.from * memory)} ${x(rate / memory)},${y(rate)} ${box.right},${y(rate)}` }),
    svg("text", { x: x(rate / memory) + (at ? 14 : -10), y: y(rate) + (at ? 14 : 4), "text-anchor": at ? "start" : "end" }, `${name} ${flopRate(rate)}`)));
  return addDots(chart, inView);
}

/**
 * @param {Dot[]} dots
 * @param {number} width
 */
function throughputChart(dots, width) {
  const axis = { from: -3, to: 103, ticks: [0, 20, 40, 60, 80, 100], label: (/** @type {number} */ pct) => `${pct}%` };
  const chart = plot({ width, height: ROOFLINE_HEIGHT, name: "Throughputs" }, { ...axis, title: "memory throughput" }, { ...axis, title: "compute throughput" });
  const { element, x, y } = chart;
  element.append(
    svg("rect", { class: "guide", fill: "none", x: x(0), y: y(BUSY_PCT), width: x(BUSY_PCT) - x(0), height: y(0) - y(BUSY_PCT) }),
    svg("text", { x: x(30), y: y(52), "text-anchor": "middle" }, "latency-bound"),
    svg("text", { x: x(30), y: y(92), "text-anchor": "middle" }, "compute-bound"),
    svg("text", { x: x(80), y: y(52), "text-anchor": "middle" }, "memory-bound"));
  return addDots(chart, dots);
}

/** @param {Answer<Rates>} roofline */
export function rooflineSection({ json: { kernels, ceilings }, blocks }) {
  const rates = dotsAt(kernels, (kernel) => [kernel.flops_per_byte, kernel.tflop_s || null]);
  const throughputs = dotsAt(kernels, (kernel) => [kernel.memory_throughput_pct, kernel.compute_throughput_pct]);
  const [left, right] = [h("div", { class: "holder" }), h("div", { class: "holder" })];
  onWidth(left, (width) => left.replaceChildren(intensityChart(rates, ceilings, width)));
  onWidth(right, (width) => right.replaceChildren(throughputChart(throughputs, width)));
  const [answer, ...rest] = blocks.map(blockElement);
  return section("roofline", "Roofline", answer,
    h("div", { class: "pair" }, rates.length > 0 && left, throughputs.length > 0 && right),
    note("A dot's size shows its kernel's time. One that lies beyond an axis stands at the edge."), ...rest);
}
