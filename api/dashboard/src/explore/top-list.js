// A `topk` or `histogram` measure. A count may be short by its error, which is shown beside it.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { amount, exact, heading, keyText, number } from "../format.js";
import { sqlAnd, sqlName, sqlValue } from "../sql/text.js";
import { bars } from "./bars.js";
import { eventsButton } from "./events.js";

/** @import {Panel, PanelScene} from "./panels.js" */

/**
 * @param {PanelScene} scene
 * @param {Measure} measure
 * @returns {Promise<Panel>}
 */
export async function topList({ view, span, scope, signal }, measure) {
  const { name } = measure;
  const query = { ...scope, select: name };
  const { rows, warnings } = await ask(view.name, query, signal);
  const list = /** @type {TopItem[]} */ (rows[0]?.[name] ?? []);
  const isExact = list.every(({ error }) => !error);
  const events = span && { view, span, zone: scope.tz, where: scope.where, measure };
  const items = list.map(({ value, le, count, error = 0 }) => ({
    label: le === undefined ? value : `≤ ${le}`,
    value: count,
    text: amount(count),
    title: exact(count) + (error ? `, or up to ${exact(error)} more` : ""),
    aside: error > 0 && `+${number(error, 1e3)}`,
    action:
      events &&
      le === undefined &&
      eventsButton(`${name} ${keyText(value)}`, { ...events, entry: value }),
  }));
  return {
    title: heading(name),
    query,
    csvSql: entriesSql(view, name, scope),
    warnings,
    body: bars(items),
    footer: !isExact && h("span", {}, "+n: may be short by n"),
    assurance: isExact && list.length > 0 && h("span", {}, "Exact counts"),
  };
}

/**
 * A row for each entry. The query route would give the list as one cell.
 * @param {View} view
 * @param {string} measure
 * @param {PanelScene["scope"]} scope
 */
function entriesSql({ name }, measure, { from, to, where }) {
  const range = [from && `time >= ${sqlValue(from)}`, to && `time < ${sqlValue(to)}`];
  const condition = sqlAnd([...range, where]) ?? "true";
  const list = `SELECT MEASURE(${sqlName(measure)}) AS list FROM ${sqlName(name)} WHERE ${condition}`;
  return `SELECT entry.* FROM (${list}) merged, unnest(merged.list) entry`;
}
