// What `DESCRIBE` knows of a view or stream, and its report does not.

import { ApiError, refusal, runSelect } from "../api.js";
import { sqlName } from "../sql/text.js";

/** By the name and definition of what was described. @type {Map<string, Row[]>} */
const descriptions = new Map();

/**
 * @param {string} name
 * @param {string} kind
 * @param {unknown} definition the answer is kept while this stays the same
 * @param {AbortSignal} [signal]
 */
async function columnsOfKind(name, kind, definition, signal) {
  const key = JSON.stringify([name, definition]);
  const rows =
    descriptions.get(key) ?? (await runSelect(`DESCRIBE ${sqlName(name)}`, { signal })).rows;
  descriptions.set(key, rows);
  return rows.filter((row) => row.kind === kind).map(({ column }) => String(column));
}

/**
 * The names of the measures whose total is the sum of its parts, such as counts.
 * @param {View} view
 * @param {AbortSignal} signal
 */
export async function additiveMeasures({ name, id, sql, measures }, signal) {
  const definition = [id, sql, measures];
  const names = await columnsOfKind(name, "measure that adds up", definition, signal).catch(
    refusal,
  );
  return names instanceof ApiError ? [] : names;
}

/** @param {Stream} stream */
export async function timeColumn({ name, sql }) {
  return (await columnsOfKind(name, "time", sql)).at(0);
}
