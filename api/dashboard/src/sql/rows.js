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
  const cells = columns.map((column) =>
    columnCells(
      column,
      rows.map((row) => row[column.name] ?? null),
    ),
  );
  return table(
    headers,
    rows.map((_, place) => cells.map((column) => column[place])),
    "data",
  );
}

/**
 * Where a column has fractions, their points line up. Each number gets two decimals, since it may
 * be money, and blank space for any more: zeros there would claim digits that were rounded away.
 * @param {Column} column
 * @param {unknown[]} values
 */
function columnCells({ type }, values) {
  const texts = values.map(cellText);
  const parts = texts.map((text) => (type === "DOUBLE" ? /^(-?\d+)\.?(\d*)$/.exec(text) : null));
  const most = Math.max(0, ...parts.map((match) => match?.[2].length ?? 0));
  return values.map((value, place) => {
    const match = parts[place];
    if (!match || most === 0)
      return h("bdi", { class: (value === null || value === "") && "muted" }, texts[place]);
    const decimals = match[2].padEnd(2, "0");
    const style = most > decimals.length && `margin-right: ${most - decimals.length}ch`;
    return h("bdi", { style }, `${match[1]}.${decimals}`);
  });
}
