// The timeline: its rows, and zooming, panning and hovering in it.
import { button, colourOf, h, hideTip, onWidth, searchBox, showTip } from "./dom.js";
import { note, section } from "./frame.js";
import { inflated, readRows, spanAt } from "./spans.js";
import { GUTTER, RULER_HEIGHT, paintMap, paintTimeline } from "./timeline-paint.js";
import { count, moment, time } from "./units.js";

/** Nothing is to be seen in less time than this. */
const NARROWEST_NS = 200;
const ROW_HEIGHTS = { heading: 24, host: 17, gpu: 24, gaps: 18 };

/** @typedef {(from: number, to: number, rank?: number | null) => void} Reveal Takes times on the layer's clock. */

/** @param {TimelineData} timeline */
async function unpackedLines({ tracks, spans }) {
  /** @type {Record<string, import("./spans.js").Row[]>} */
  const rows = {};
  for (const [part, packed] of spans) rows[part] = readRows(await inflated(packed));
  /** @type {import("./timeline-paint.js").Line[]} */
  const lines = [];
  let top = RULER_HEIGHT;
  /** @param {Omit<import("./timeline-paint.js").Line, "top">} line */
  const add = (line) => {
    lines.push({ ...line, top });
    top += line.height;
  };
  tracks.forEach(({ heading, name, part, rows: depth }, at) => {
    if (heading !== tracks[at - 1]?.heading) add({ heading, height: ROW_HEIGHTS.heading });
    rows[part].splice(0, depth).forEach((row, level) => add({ row, part, name: level ? "" : name, height: ROW_HEIGHTS[part] }));
  });
  return lines;
}

/** @param {TimelineData} timeline */
export async function timelineSection(timeline) {
  const [length, zero] = [Math.max(timeline.length_ns, NARROWEST_NS), timeline.zero_ns];
  const entries = /** @type {Entry[]} */ (JSON.parse(new TextDecoder().decode(await inflated(timeline.legend))));
  const legend = entries.map((entry) => ({ ...entry, colour: colourOf(entry.kind, entry.name) }));
  /** @type {import("./timeline-paint.js").Scene} */
  const scene = { lines: await unpackedLines(timeline), legend, zero, view: { from: 0, to: length }, mark: null, matches: null };
  const gpus = new Set(timeline.tracks.filter((track) => track.part === "gpu").map((track) => track.heading)).size;
  const canvas = h("canvas", { class: "tracks", tabindex: 0, role: "img", "aria-label": "Timeline" });
  const [map, readout] = [h("canvas", { class: "map", "aria-hidden": "true" }), h("output")];

  let isQueued = false;
  function repaint() {
    if (isQueued) return;
    isQueued = true;
    requestAnimationFrame(() => {
      isQueued = false;
      if (canvas.clientWidth <= GUTTER) return;
      paintMap(map, scene, { length, gpus });
      paintTimeline(canvas, scene);
    });
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  function look(from, to, margin = 0) {
    const width = Math.min(length, Math.max(NARROWEST_NS, (to - from) * (1 + 2 * margin)));
    const start = Math.max(0, Math.min(length - width, (from + to - width) / 2));
    scene.view = { from: start, to: start + width };
    readout.textContent = `${time(width)} from ${moment(start - zero, width / 100)}`;
    Object.assign(canvas.dataset, { from: start, to: start + width });
    repaint();
  }

  const viewWidth = () => scene.view.to - scene.view.from;
  const nsPerPixel = () => viewWidth() / (canvas.clientWidth - GUTTER);
  /** @param {MouseEvent} event */
  const timeAt = (event) => scene.view.from + Math.max(0, event.offsetX - GUTTER) * nsPerPixel();
  /** @param {number} ns */
  const pan = (ns) => look(scene.view.from + ns, scene.view.to + ns);
  /** @param {number} factor */
  function zoom(factor, around = scene.view.from + viewWidth() / 2) {
    const allowed = Math.max(factor, NARROWEST_NS / viewWidth());
    look(around - (around - scene.view.from) * allowed, around + (scene.view.to - around) * allowed);
  }

  /** @param {MouseEvent} event */
  function spanUnder(event) {
    const row = scene.lines.find(({ top, height }) => event.offsetY >= top && event.offsetY < top + height)?.row;
    const at = row && event.offsetX >= GUTTER ? spanAt(row, timeAt(event), 2 * nsPerPixel()) : -1;
    if (!row || at < 0) return null;
    const busy = row.busyBefore[at + 1] - row.busyBefore[at];
    return { from: row.starts[at], to: row.ends[at], merged: row.counts[at], busy, entry: legend[row.entries[at]] };
  }

  /** @param {MouseEvent} event */
  function hover(event) {
    const span = spanUnder(event);
    if (!span) return hideTip();
    const { from, to, merged, busy, entry } = span;
    const start = moment(from - zero, Math.min(to - from, viewWidth()) / 100);
    if (merged === 1) return showTip(event, entry.name, [["duration", time(to - from)], ["start", start], ...entry.details]);
    showTip(event, `${count(merged)} merged events`,
      [["busy", `${time(busy)} of ${time(to - from)}`], ["start", start], ["longest", entry.name]]);
  }

  /** @type {{ns: number, selects: boolean} | null} */
  let grip = null;
  canvas.addEventListener("pointerdown", (event) => {
    grip = { ns: timeAt(event), selects: event.shiftKey };
    scene.mark = event.shiftKey ? null : scene.mark;
    canvas.setPointerCapture(event.pointerId);
    hideTip();
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!grip) return hover(event);
    const ns = timeAt(event);
    if (!grip.selects) return pan(grip.ns - ns);
    scene.mark = { from: Math.min(grip.ns, ns), to: Math.max(grip.ns, ns) };
    showTip(event, time(scene.mark.to - scene.mark.from), []);
    repaint();
  });
  canvas.addEventListener("lostpointercapture", () => {
    if (grip?.selects && scene.mark) look(scene.mark.from, scene.mark.to, 0.02);
    grip = null;
  });
  canvas.addEventListener("pointerleave", hideTip);
  canvas.addEventListener("dblclick", (event) => {
    const span = spanUnder(event);
    if (span) look(span.from, span.to, 0.1);
  });
  // A plain wheel scrolls the page until the timeline has been clicked. A pinch arrives with ctrlKey.
  canvas.addEventListener("wheel", (event) => {
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX * unit * nsPerPixel());
    else if (event.ctrlKey || event.metaKey || document.activeElement === canvas) zoom(2 ** ((event.deltaY * unit) / 200), timeAt(event));
    else return;
    event.preventDefault();
    hideTip();
  }, { passive: false });
  canvas.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (["w", "+", "="].includes(event.key)) zoom(0.7);
    else if (["s", "-"].includes(event.key)) zoom(1 / 0.7);
    else if (["a", "ArrowLeft"].includes(event.key)) pan(-viewWidth() / 5);
    else if (["d", "ArrowRight"].includes(event.key)) pan(viewWidth() / 5);
    else return;
    event.preventDefault();
  });
  /** @param {PointerEvent} event */
  const followMap = (event) => {
    const middle = ((event.offsetX - GUTTER) / (map.clientWidth - GUTTER)) * length;
    if (event.buttons) look(middle - viewWidth() / 2, middle + viewWidth() / 2);
  };
  map.addEventListener("pointerdown", followMap);
  map.addEventListener("pointermove", followMap);
  addEventListener("theme", repaint);
  onWidth(canvas, repaint);

  const { step_ns: step, work_ns: work } = timeline;
  look(...(step ?? work ?? [0, length]), 0.03);
  const search = searchBox("Highlight by name", (text) => {
    scene.matches = text ? legend.map((entry) => entry.name.toLowerCase().includes(text)) : null;
    repaint();
  });
  const element = section("timeline", "Timeline",
    h("div", { class: "toolbar" },
      button("Whole run", () => look(0, length)),
      step && button("Typical step", () => look(...step, 0.03)),
      button("−", () => zoom(2), { "aria-label": "Zoom out" }),
      button("+", () => zoom(0.5), { "aria-label": "Zoom in" }),
      readout, search),
    map, canvas,
    note("Drag to pan. Zoom with Ctrl and the wheel, or W and S. Shift-drag or double-click to zoom to something. "
      + `From the ${timeline.source} layer; gaps under 5 us are left blank.`),
    timeline.reductions.length > 0 && h("p", { class: "reduced" },
      `Detail was reduced here; all totals are exact. ${timeline.reductions.join(" ")} `
      + "dbg gpu export --to perfetto writes every event."));

  /** @type {Reveal} */
  const reveal = (from, to, rank) => {
    const shift = (timeline.rank_shifts_ns[String(rank)] ?? 0) - timeline.origin_ns;
    scene.mark = { from: from + shift, to: to + shift };
    look(scene.mark.from, scene.mark.to, 0.5);
    element.scrollIntoView();
    canvas.focus({ preventScroll: true });
  };
  return { element, reveal };
}
