// Rows of any shape as a table: a statement's result, events, or a rule's matches.

import { h } from "../dom.js";
import { cellText, percent } from "../format.js";
import { table } from "../widgets.js";

/** @param {Column} column */
export function isNumberColumn({ type }) {
  return type === "BIGINT" || type === "DOUBLE";
}

/**
 * @param {Column[]} columns
 * @param {Row[]} rows
 * @param {Selected["approximate"]} [approximate]
 */
export function rowTable(columns, rows, approximate = {}) {
  const headers = columns.map((column) => {
    const error = approximate[column.name]?.relative_error;
    const text = error ? `${column.name} ±${percent(error)}` : column.name;
    return { text, isNumber: isNumberColumn(column) };
  });
  /** @param {Row} row */
  const cells = (row) =>
    columns.map(({ name }) => {
      const value = row[name] ?? null;
      return h("bdi", { class: (value === null || value === "") && "muted" }, cellText(value));
    });
  return table(headers, rows.map(cells), "data");
}
