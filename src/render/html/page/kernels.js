// The kernel table: it sorts, filters, and shows how each kernel's durations are distributed.
import { button, choice, colourOf, factList, h, searchBox, styled, svg, swatch } from "./dom.js";
import { note, section } from "./frame.js";
import { numbers, sortableTable } from "./table.js";
import { count, counted, percent, time } from "./units.js";

/**
 * Heights go by the square root, so that a few outliers can still be seen.
 * @param {KernelRow} kernel
 * @param {number} width
 * @param {number} height
 */
function histogram({ spread, class: kind, short_name: name }, width, height) {
  if (!spread) return null;
  const [most, step] = [Math.max(...spread.bins), width / spread.bins.length];
  const bars = spread.bins.map((launches, at) => {
    const tall = launches && Math.max(1.5, Math.sqrt(launches / most) * height);
    return svg("rect", { x: at * step, y: height - tall, width: step * 0.85, height: tall, fill: colourOf(kind, name) });
  });
  const label = `${time(spread.min_ns)} to ${time(spread.max_ns)}`;
  return svg("svg", { class: "histogram", width, height, role: "img" },
    svg("title", {}, label), svg("rect", { class: "floor", y: height - 1, width, height: 1 }), ...bars);
}

/**
 * @param {KernelRow} kernel
 * @param {import("./timeline.js").Reveal | undefined} reveal
 */
function kernelDetails(kernel, reveal) {
  const { spread } = kernel;
  const figures = spread && h("div", { class: "spread" },
    h("figure", {}, histogram(kernel, 360, 80),
      h("figcaption", {}, h("span", {}, time(spread.bins_ns[0])), "launches by duration, log scale", h("span", {}, time(spread.bins_ns[1])))),
    factList([["shortest", time(spread.min_ns)], ["median", time(spread.median_ns)], ["p95", time(spread.p95_ns)], ["longest", time(spread.max_ns)]]),
    reveal && button("Show the longest", () => reveal(spread.slowest_at_ns, spread.slowest_at_ns + spread.max_ns)));
  return h("div", {}, h("code", {}, kernel.name), figures);
}

/**
 * @param {KernelTable} kernels
 * @param {import("./timeline.js").Reveal | undefined} reveal
 */
export function kernelSection({ rows, left_out: leftOut }, reveal) {
  /** @param {KernelRow} row */
  const colour = (row) => colourOf(row.class, row.short_name);
  /** @param {KernelRow} row */
  const shareBar = (row) => h("span", { class: "bar" }, percent(row.share_pct),
    h("span", {}, styled(h("span"), { width: `${(100 * row.share_pct) / (rows[0].share_pct || 1)}%`, background: colour(row) })));
  /** @type {import("./table.js").Column<KernelRow>[]} */
  const columns = [
    { header: "kernel", key: (row) => row.short_name, cell: (row) => h("span", { class: "name" }, swatch(colour(row)), row.short_name) },
    { header: "class", key: (row) => row.class },
    { header: "bound", key: (row) => row.bound },
    numbers("launches", (row) => row.launches, count),
    numbers("total", (row) => row.total_ns, time),
    { header: "share", key: (row) => row.share_pct, cell: shareBar, isNumber: true },
    numbers("mean", (row) => row.mean_ns, time),
    numbers("median", (row) => row.spread?.median_ns, time),
    numbers("p95", (row) => row.spread?.p95_ns, time),
    { header: "distribution", key: ({ spread }) => spread && spread.max_ns / (spread.min_ns || 1), cell: (row) => histogram(row, 96, 18), isNumber: true },
  ];
  const known = columns.filter(({ key }) => rows.some((row) => (key(row) ?? null) !== null));
  const table = sortableTable(known, { sortBy: "total", expand: (row) => kernelDetails(row, reveal) });
  const readout = h("output");
  let [text, kind] = ["", ""];
  function filter() {
    const shown = rows.filter((row) =>
      (!kind || row.class === kind) && [row.name, row.short_name].some((name) => name.toLowerCase().includes(text)));
    const [launches, ns] = shown.reduce(([a, b], row) => [a + row.launches, b + row.total_ns], [0, 0]);
    readout.textContent = `${counted(shown.length, "kernel")}, ${counted(launches, "launch")}, ${time(ns)}`;
    table.show(shown);
  }
  const search = searchBox("Filter by name", (value) => {
    text = value;
    filter();
  });
  const kinds = [...new Set(rows.map((row) => row.class))].sort();
  const classes = choice("class", [["", "all"], ...kinds.map((name) => /** @type {[string, string]} */ ([name, name]))], (value) => {
    kind = value;
    filter();
  });
  filter();
  const element = section("kernels", "Kernels", h("div", { class: "toolbar" }, readout, classes, search), table.element,
    note("Click a heading to sort, and a row for the kernel's full name and its distribution."),
    leftOut > 0 && h("p", { class: "reduced" }, `Detail was reduced here: dbg gpu kernels lists ${count(leftOut)} smaller ones too.`));
  /** @param {string} name */
  const find = (name) => {
    search.value = name;
    search.dispatchEvent(new Event("input"));
    element.scrollIntoView();
  };
  return { element, find };
}
