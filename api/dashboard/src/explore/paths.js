// Paths and URLs as a tree. The levels of `https://a.example/docs/sql?v=2` are `https://a.example`,
// `https://a.example/docs`, `https://a.example/docs/sql`, and last the value itself.
//
// A panel's rows and the filter that a row sets use the one expression, so their numbers agree.

import { sqlName, sqlValue } from "../sql/text.js";

// These mean the same in JavaScript and in the node's SQL.
const HOST = "[^/?#]*://[^/?#]*";
const SEGMENT = "/[^/?#]*";
const ROOT = `(?:${HOST}|${SEGMENT}|[^/?#]*[^/?#:])`;

/**
 * The SQL for a value's first `depth` levels, or all of it if it has fewer.
 * @param {string} key
 * @param {number} depth
 */
export function levelSql(key, depth) {
  const pattern = `(?s)^(?:${ROOT}(?:${SEGMENT}){${depth - 1}}|.*)`;
  return `regexp_extract(${sqlName(key)}, ${sqlValue(pattern)})`;
}

/**
 * What each level adds, up to any query string.
 * @param {string} value
 * @returns {string[]}
 */
export function segmentsOf(value) {
  const [, root, rest] = new RegExp(`^(${ROOT})((?:${SEGMENT})*)`).exec(value) ?? [];
  return root ? [root, ...(rest.match(new RegExp(SEGMENT, "g")) ?? [])] : [];
}

/**
 * Whether a result of `levelSql` may stand for longer values, and not for itself alone.
 * @param {string} label
 * @param {number} depth
 */
export function isFolder(label, depth) {
  const segments = segmentsOf(label);
  return segments.length === depth && segments.join("") === label;
}

/** @param {string} value */
export function withoutHost(value) {
  return value.replace(new RegExp(`^${HOST}`), "") || value;
}

/**
 * Whether most are paths or URLs, and some have levels.
 * @param {unknown[]} values
 */
export function arePaths(values) {
  const paths = values.map(String).filter((value) => /^(https?:\/)?\//.test(value));
  const hasLevels = (/** @type {string} */ path) =>
    path.includes("?") || segmentsOf(path)[1]?.length > 1;
  return paths.length > values.length / 2 && paths.some(hasLevels);
}
