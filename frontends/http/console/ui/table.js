import { h } from "../lib/dom.js";
import { ago, count, time } from "../lib/format.js";
import { bar } from "./blocks.js";
import { icon } from "./icons.js";

/**
 * @typedef {object} Column
 * @property {string | Node} label
 * @property {(row: any) => unknown} cell
 * @property {string} [kind] Classes for its cells, such as "number".
 * @property {string} [order] The member that rows may be ordered by.
 */

function heading({ label, kind, order }, ordering) {
  const attributes = { scope: "col", class: kind };
  if (!order || !ordering) return h("th", attributes, label);
  if (order === ordering.order) {
    attributes["aria-sort"] = order === "name" ? "ascending" : "descending";
  }
  const onclick = () => ordering.onOrder(order);
  return h("th", attributes, h("button", { type: "button", onclick }, label, icon("down")));
}

/**
 * @param {{columns: (Column | false)[], rows: any[], key: (row: any) => string,
 *   ordering?: {order: string, onOrder: (order: string) => void}}} parts
 */
export function table({ columns, rows, key, ordering }) {
  const shown = columns.filter(Boolean);
  const headings = shown.map((column) => heading(column, ordering));
  const cells = (row) => shown.map(({ cell, kind }) => h("td", { class: kind }, cell(row)));
  const lines = rows.map((row) => h("tr", { "data-key": key(row) }, cells(row)));
  return h("div.table", h("table", h("thead", h("tr", headings)), h("tbody", lines)));
}

/** The same column, left out on a narrow screen. */
export function minor(column) {
  return { ...column, kind: `${column.kind ?? ""} minor` };
}

/** A column of how long ago one member's times were. */
export function ages(label, member) {
  const cell = (row) => h("span", { title: time(row[member]) }, ago(row[member]));
  return { label, kind: "number", cell };
}

/** A column of one member's figures. */
export function figures(label, member, format = count) {
  return { label, kind: "number", order: member, cell: (row) => format(row[member]) };
}

/** The same, with a bar that compares each with the largest in `rows`. */
export function bars(label, member, rows, { format = count, tone } = {}) {
  const most = rows.reduce((largest, row) => Math.max(largest, row[member] ?? 0), 0);
  const cell = (row) => h("div.measured", format(row[member]), bar(row[member], most, tone));
  return { ...figures(label, member), cell };
}
