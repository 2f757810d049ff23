// Filters on keys. In the address they are `is.KEY=value`, `null.KEY=`, `under.KEY=/path` and a
// free `where`.

import { keyText } from "../format.js";
import { sqlEquals, sqlName } from "../sql/text.js";
import { tokenize, untokenize } from "../sql/tokens.js";
import { levelSql, segmentsOf } from "./paths.js";

/** @import {Changes} from "../address.js" */
/** @typedef {{ parameter: string; key?: string; text: string; sql: string }} Filter */

/**
 * @param {View} view
 * @param {URLSearchParams} address
 * @returns {Filter[]}
 */
export function filtersOf(view, address) {
  return [...address].flatMap(
    /** @returns {Filter[]} */ ([parameter, value]) => {
      if (parameter === "where") {
        // A comment at its end would swallow whatever is joined on.
        return value ? [{ parameter, text: value, sql: untokenize(tokenize(value)) }] : [];
      }
      const [, kind, key] = /^(is|null|under)\.(.*)$/s.exec(parameter) ?? [];
      if (!view.keys.some(({ name }) => name === key)) return [];
      if (kind === "under") {
        const sql = sqlEquals(levelSql(key, segmentsOf(value).length || 1), value);
        return [{ parameter, key, text: `under ${value}`, sql }];
      }
      const wanted = kind === "null" ? null : value;
      const sql = sqlEquals(sqlName(key), wanted);
      return [{ parameter, key, text: `is ${keyText(wanted)}`, sql }];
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
