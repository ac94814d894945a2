// Paints the timeline. The work is bound by the pixels, however many spans lie under them.
import { multiples, roundStep } from "./chart.js";
import { INK } from "./dom.js";
import { busyUntil, firstFrom } from "./spans.js";
import { moment } from "./units.js";

/** The width of the rows' names. */
export const GUTTER = 104;
export const RULER_HEIGHT = 22;
export const MAP_HEIGHT = 34;

/** @typedef {{from: number, to: number}} View */
/** @typedef {{top: number, height: number, heading?: string, name?: string, part?: string, row?: import("./spans.js").Row}} Line */
/** @typedef {Entry & {colour: string}} Coloured */
/** @typedef {{lines: Line[], legend: Coloured[], zero: number, view: View, mark: View | null, matches: boolean[] | null}} Scene */

/**
 * Clears a canvas at the screen's resolution, and looks up the theme's colours.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
function prepared(canvas, height) {
  const width = canvas.clientWidth;
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const style = getComputedStyle(canvas);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${style.fontFamily}`;
  pen.textBaseline = "middle";
  /** @param {string} name */
  const use = (name) => (pen.fillStyle = style.getPropertyValue(`--${name}`));
  return { pen, width, use };
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} room
 */
function fitted(pen, text, room) {
  const width = pen.measureText(text).width;
  const kept = Math.floor((text.length * room) / width) - 2;
  return width <= room ? text : kept >= 3 ? `${text.slice(0, kept)}…` : "";
}

/**
 * Spans under one pixel become one stripe, as strong as they are busy, in the colour of their middle.
 * @param {CanvasRenderingContext2D} pen
 * @param {Line} line
 * @param {Scene} scene
 * @param {number} width
 */
function paintRow(pen, { row, top, height }, { view, legend, matches }, width) {
  if (!row) return;
  const { starts, ends, entries, busyBefore } = row;
  const pixel = (view.to - view.from) / (width - GUTTER);
  for (let at = firstFrom(ends, view.from); at < starts.length && starts[at] < view.to; ) {
    const left = Math.max(0, (starts[at] - view.from) / pixel);
    const length = Math.min(width - GUTTER, (ends[at] - view.from) / pixel) - left;
    let [next, shown, whole] = [at + 1, at, ends[at] - starts[at]];
    if (length < 1) {
      next = firstFrom(starts, view.from + (Math.floor(left) + 1) * pixel, at + 1);
      if (next - 1 > at && ends[next - 1] - starts[next - 1] >= pixel) next--;
      shown = Math.min(next, firstFrom(busyBefore, (busyBefore[at] + busyBefore[next]) / 2, at + 1)) - 1;
      whole = pixel;
    }
    const strength = 0.35 + 0.65 * Math.min(1, (busyBefore[next] - busyBefore[at]) / whole);
    const entry = legend[entries[shown]];
    pen.globalAlpha = matches?.[entries[shown]] === false ? 0.12 : strength;
    pen.fillStyle = entry.colour;
    if (length < 1) pen.fillRect(GUTTER + Math.floor(left), top + 1, 1, height - 2);
    else pen.fillRect(GUTTER + left, top + 1, length > 3 ? length - 0.75 : length, height - 2);
    if (length > 28) {
      pen.fillStyle = INK;
      pen.fillText(fitted(pen, entry.name, length - 8), GUTTER + left + 4, top + height / 2 + 0.5);
    }
    at = next;
  }
  pen.globalAlpha = 1;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Scene} scene
 */
export function paintTimeline(canvas, scene) {
  const { lines, view, mark, zero } = scene;
  const height = lines.reduce((bottom, line) => Math.max(bottom, line.top + line.height), RULER_HEIGHT) + 6;
  const { pen, width, use } = prepared(canvas, height);
  /** @param {number} ns */
  const x = (ns) => GUTTER + ((ns - view.from) / (view.to - view.from)) * (width - GUTTER);
  const step = roundStep(Math.max(1, ((view.to - view.from) * 110) / (width - GUTTER)));
  for (const tick of multiples(view.from - zero, view.to - zero, step)) {
    use("line");
    pen.fillRect(Math.round(x(tick + zero)), 4, 1, height);
    use("faint");
    pen.fillText(moment(tick, step), x(tick + zero) + 5, RULER_HEIGHT / 2);
  }
  for (const line of lines) {
    if (line.heading) {
      use("wash");
      pen.fillRect(0, line.top + 3, width, line.height - 5);
    }
    use(line.heading ? "text" : "faint");
    pen.fillText(line.heading ?? line.name ?? "", line.heading ? 8 : 16, line.top + line.height / 2 + 1);
    paintRow(pen, line, scene, width);
  }
  if (mark && mark.to >= view.from && mark.from <= view.to) {
    const [left, right] = [Math.max(GUTTER, x(mark.from)), Math.min(width, x(mark.to))];
    use("accent");
    for (const edge of [left - 1, right]) pen.fillRect(edge, RULER_HEIGHT, 1.5, height);
    pen.globalAlpha = 0.12;
    pen.fillRect(left, RULER_HEIGHT, right - left, height);
  }
}

/**
 * The whole run: how busy the GPUs were, and which part is in view.
 * @param {HTMLCanvasElement} canvas
 * @param {Scene} scene
 * @param {{length: number, gpus: number}} run
 */
export function paintMap(canvas, { lines, view }, { length, gpus }) {
  const { pen, width, use } = prepared(canvas, MAP_HEIGHT);
  const rows = lines.flatMap(({ part, row }) => (part === "gpu" && row ? [row] : []));
  const pixel = length / (width - GUTTER);
  use("wash");
  pen.fillRect(GUTTER, 0, width, MAP_HEIGHT);
  use("faint");
  pen.fillText("whole run", 16, MAP_HEIGHT / 2);
  for (let column = 0, before = 0; column < width - GUTTER; column++) {
    const busy = rows.reduce((sum, row) => sum + busyUntil(row, (column + 1) * pixel), 0);
    const bar = Math.ceil(Math.min(1, (busy - before) / pixel / gpus) * (MAP_HEIGHT - 4));
    pen.fillRect(GUTTER + column, MAP_HEIGHT - bar, 1, bar);
    before = busy;
  }
  const [left, wide] = [GUTTER + view.from / pixel, Math.max(2, (view.to - view.from) / pixel)];
  pen.strokeStyle = use("accent");
  pen.strokeRect(left + 0.5, 0.5, wide - 1, MAP_HEIGHT - 1);
  pen.globalAlpha = 0.2;
  pen.fillRect(left, 0, wide, MAP_HEIGHT);
}
