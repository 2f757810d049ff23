// What every panel of a view shares: the period, the filters and the chosen measure.

import { ApiError, ask } from "../api.js";
import { isNumberColumn } from "../sql/rows.js";
import { sqlAnd } from "../sql/text.js";
import { comparisonOf } from "./comparison.js";
import { additiveMeasures } from "./describe.js";
import { loadExtent } from "./extent.js";
import { filtersOf } from "./filters.js";
import { periodOf } from "./period.js";
import { bounds, ceilToBucket, isKnownZone } from "./time.js";

/**
 * @typedef {object} Scene
 * @property {View} view
 * @property {URLSearchParams} address
 * @property {import("./extent.js").Extent | null} extent
 * @property {import("./period.js").Period} period
 * @property {string[]} additive the names of the measures that add up
 * @property {Measure | undefined} measure the one that is charted; a view may have only lists
 * @property {import("./time.js").Span | null} span the buckets that the node read for the period
 * @property {{ from?: string; to?: string; tz: string; where?: string }} scope those, as a query
 * @property {import("./comparison.js").Comparison | null} comparison
 * @property {Query} seriesQuery
 * @property {Answer} series every numeric measure, step by step
 * @property {string | null} zoneNote why the zone is not the one that was asked for
 * @property {AbortSignal} signal
 */

/** The last query whose zone was refused, which live updates need not try again. */
let refused = { key: "", reason: "" };

/** @param {View} view */
export function numericMeasures(view) {
  return view.measures.filter(isNumberColumn);
}

/**
 * All but the lists.
 * @param {View} view
 */
export function singleMeasures(view) {
  return view.measures.filter(({ type }) => type !== "LIST");
}

/**
 * The `select` parameter. `time` is no measure, so it stands for none.
 * @param {Measure[]} measures
 */
export function selecting(...measures) {
  return measures.map(({ name }) => name).join(",") || "time";
}

/**
 * The parameters that list a key's values, largest measure first.
 * @param {Measure | undefined} measure
 * @param {number} limit
 */
export function ranking(measure, limit) {
  return { select: measure?.name ?? selecting(), order: measure && `-${measure.name}`, limit };
}

/**
 * @param {View} view
 * @param {URLSearchParams} address
 * @param {AbortSignal} signal
 * @returns {Promise<Scene>}
 */
export async function loadScene(view, address, signal) {
  const additive = await additiveMeasures(view, signal);
  const extent = await loadExtent(view, additive, signal);
  const asked = periodOf(view, address, extent);
  const where = sqlAnd(filtersOf(view, address).map(({ sql }) => sql));
  const measures = numericMeasures(view);
  const { from, to, tz, step } = asked;
  const query = {
    from,
    to,
    step: step.name,
    tz,
    where,
    select: selecting(...measures),
    fill: "true",
  };
  const { series, zoneNote } = await loadSeries(view, query, signal);

  const period = { ...asked, tz: zoneNote ? "UTC" : tz };
  const span = spanOf(view, series);
  // How far back the previous period lies should not depend on what downsampling cut off this one.
  const uncut = spanOf({ ...view, downsampled: [] }, series);
  return {
    view,
    address,
    extent,
    period,
    additive,
    measure: measures.find(({ name }) => name === address.get("measure")) ?? measures[0],
    span,
    scope: { ...(span && bounds(span)), tz: period.tz, where },
    comparison: uncut && extent && comparisonOf(view, period, uncut, extent.from),
    seriesQuery: { ...query, tz: period.tz },
    series,
    zoneNote,
    signal,
  };
}

/**
 * In UTC, with the reason, if the query's zone will not do.
 * @param {View} view
 * @param {Query & { tz: string }} query
 * @param {AbortSignal} signal
 */
async function loadSeries(view, query, signal) {
  const key = JSON.stringify([view.id, query]);
  if (refused.key !== key) {
    try {
      const series = await ask(view.name, query, signal);
      if (isKnownZone(query.tz)) return { series, zoneNote: null };
      refused = { key, reason: `this browser does not know the zone "${query.tz}"` };
    } catch (error) {
      if (!(error instanceof ApiError && error.message.startsWith("tz: "))) throw error;
      refused = { key, reason: error.message.slice("tz: ".length) };
    }
  }
  const zoneNote = refused.reason;
  return { series: await ask(view.name, { ...query, tz: "UTC" }, signal), zoneNote };
}

/**
 * It ends on a bucket's edge: the present, written as a time, would lie inside a closed bucket by
 * the time of a later query.
 * @param {View} view
 * @param {Answer} answer
 */
function spanOf(view, answer) {
  const [from, to] = [answer.from, answer.to].map((end) =>
    ceilToBucket(view, Date.parse(end ?? "")),
  );
  return Number.isNaN(to - from) ? null : { from, to };
}
