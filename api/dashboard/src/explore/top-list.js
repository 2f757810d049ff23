// A `topk` or `histogram` measure. A count may be short by its error, which is shown beside it.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { exact, heading, number } from "../format.js";
import { notice } from "../widgets.js";
import { bars } from "./bars.js";

/**
 * @import {
 *   Panel,
 *   PanelScene
 * } from "./panels.js"
 */

/**
 * @param {PanelScene} scene
 * @param {Measure} measure
 * @returns {Promise<Panel>}
 */
export async function topList({ view, scope, signal }, { name }) {
  const query = { ...scope, select: name };
  const { rows, warnings } = await ask(view.name, query, signal);
  const list = /** @type {TopItem[]} */ (rows[0]?.[name] ?? []);
  const isExact = list.every(({ error }) => !error);
  const items = list.map(({ value, le, count, error = 0 }) => ({
    label: le === undefined ? value : `≤ ${le}`,
    value: count,
    text: number(count),
    title: exact(count) + (error ? `, or up to ${exact(error)} more` : ""),
    aside: error > 0 && `+${number(error, 1e3)}`,
  }));
  return {
    title: heading(name),
    query,
    // The page shows those that are about the whole view.
    body: [
      warnings.filter((it) => it.startsWith(`${name} `)).map((it) => notice("warning", it)),
      bars(items),
    ],
    footer: list.length > 0 && h("span", {}, isExact ? "Exact counts" : "+n: may be short by n"),
  };
}
