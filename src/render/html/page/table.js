// A table that sorts by any column, and shows a screenful until it is asked for all.
import { button, h } from "./dom.js";
import { count } from "./units.js";

const SCREENFUL = 15;

/**
 * @template R
 * @typedef {object} Column
 * @property {string} header
 * @property {(row: R) => number | string | null | undefined} key What it sorts by. Without one, a row goes last.
 * @property {(row: R) => import("./dom.js").Child} [cell] By default, the key.
 * @property {boolean} [isNumber]
 */

/**
 * A column of numbers, with a dash where one is unknown.
 * @template R
 * @param {string} header
 * @param {(row: R) => number | null | undefined} key
 * @param {(value: number) => string} format
 * @returns {Column<R>}
 */
export function numbers(header, key, format) {
  /** @param {R} row */
  const cell = (row) => {
    const value = key(row);
    return typeof value === "number" ? format(value) : "-";
  };
  return { header, key, cell, isNumber: true };
}

/**
 * @template R
 * @param {Column<R>[]} columns
 * @param {{sortBy?: string, expand?: (row: R) => Node}} options `expand` gives what a click on a row shows.
 */
export function sortableTable(columns, { sortBy, expand } = {}) {
  /** @type {R[]} */
  let rows = [];
  let sorted = columns.find((column) => column.header === sortBy);
  let [descending, showsAll] = [true, false];
  const body = h("tbody");
  const more = button("", () => {
    showsAll = !showsAll;
    draw();
  }, { class: "more" });
  const heads = columns.map((column) => h("th", { class: column.isNumber ? "number" : "text" },
    button(column.header, () => {
      descending = sorted === column ? !descending : Boolean(column.isNumber);
      sorted = column;
      draw();
    })));

  /**
   * @param {R} a
   * @param {R} b
   */
  function compare(a, b) {
    const [first, second] = [sorted?.key(a) ?? null, sorted?.key(b) ?? null];
    if (first === null || second === null) return Number(first === null) - Number(second === null);
    return (first < second ? -1 : Number(first > second)) * (descending ? -1 : 1);
  }

  /** @param {R} row */
  function line(row) {
    const cells = columns.map(({ isNumber, cell, key }) =>
      h("td", { class: isNumber ? "number" : "text" }, cell ? cell(row) : String(key(row) ?? "")));
    if (!expand) return h("tr", {}, ...cells);
    const element = h("tr", { class: "expandable", tabindex: 0 }, ...cells);
    const toggle = () => {
      if (!element.classList.toggle("open")) element.nextElementSibling?.remove();
      else element.after(h("tr", { class: "expansion" }, h("td", { colspan: columns.length }, expand(row))));
    };
    element.addEventListener("click", toggle);
    element.addEventListener("keydown", (event) => event.key === "Enter" && toggle());
    return element;
  }

  function draw() {
    const order = descending ? "descending" : "ascending";
    heads.forEach((head, at) => head.setAttribute("aria-sort", columns[at] === sorted ? order : "none"));
    body.replaceChildren(...[...rows].sort(compare).slice(0, showsAll ? undefined : SCREENFUL).map(line));
    if (rows.length === 0) body.append(h("tr", {}, h("td", { colspan: columns.length, class: "faint" }, "Nothing matches.")));
    more.hidden = rows.length <= SCREENFUL;
    more.textContent = showsAll ? "Show fewer" : `Show all ${count(rows.length)}`;
  }

  const table = h("table", {}, h("thead", {}, h("tr", {}, ...heads)), body);
  return {
    element: h("div", {}, h("div", { class: "scroll" }, table), more),
    /** @param {R[]} shown */
    show(shown) {
      rows = shown;
      draw();
    },
  };
}
