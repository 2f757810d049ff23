// Filters on keys. In the address they are `is.KEY=value`, `null.KEY=`, `under.KEY=/path` and a
// free `where`.

import { keyText } from "../format.js";

/** @import {Changes} from "../address.js" */
/** @typedef {{ parameter: string; key?: string; text: string; sql: string }} Filter */

const RESERVED =
  /^(all|and|as|case|distinct|else|false|from|not|null|or|select|then|true|when|where)$/;

/** @param {string} name */
export function sqlName(name) {
  const isPlain = /^[a-z_][a-z0-9_]*$/.test(name) && !RESERVED.test(name);
  return isPlain ? name : `"${name.replaceAll('"', '""')}"`;
}

/**
 * A quoted constant takes the type of what it is compared with.
 * @param {unknown} value
 */
function sqlValue(value) {
  return `'${String(value).replaceAll("'", "''")}'`;
}

/**
 * @param {string} key
 * @param {unknown} value
 */
export function sqlEquals(key, value) {
  return `${sqlName(key)} ${value === null ? "IS NULL" : `= ${sqlValue(value)}`}`;
}

/** @param {(string | undefined)[]} conditions */
export function sqlAnd(conditions) {
  const given = conditions.filter(Boolean);
  return given.length > 1 ? given.map((condition) => `(${condition})`).join(" AND ") : given[0];
}

/**
 * How many segments a path has.
 * @param {string} path
 */
export function depthOf(path) {
  return path.replace(/^\//, "").split("/").length;
}

/**
 * @param {View} view
 * @param {URLSearchParams} address
 * @returns {Filter[]}
 */
export function filtersOf(view, address) {
  return [...address].flatMap(
    /** @returns {Filter[]} */ ([parameter, value]) => {
      if (parameter === "where") return value ? [{ parameter, text: value, sql: value }] : [];
      const [, kind, key] = /^(is|null|under)\.(.*)$/s.exec(parameter) ?? [];
      if (!view.keys.some(({ name }) => name === key)) return [];
      if (kind === "under") {
        const sql = `path_prefix(${sqlName(key)}, ${depthOf(value)}) = ${sqlValue(value)}`;
        return [{ parameter, key, text: `under ${value}`, sql }];
      }
      const wanted = kind === "null" ? null : value;
      return [{ parameter, key, text: `is ${keyText(wanted)}`, sql: sqlEquals(key, wanted) }];
    },
  );
}

/**
 * The changes to the address that keep only this value of a key.
 * @param {string} key
 * @param {unknown} value
 * @returns {Changes}
 */
export function only(key, value) {
  const isNull = value === null;
  return { [`is.${key}`]: isNull ? null : String(value), [`null.${key}`]: isNull ? "" : null };
}
