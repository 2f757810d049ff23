// What every panel of a view shares: the period, the filters and the chosen measure.

import { ApiError, ask } from "../api.js";
import { filtersOf, sqlAnd } from "./filters.js";
import { periodBefore, periodOf } from "./period.js";

/** @import {Period} from "./period.js" */

/**
 * @typedef {object} Scene
 * @property {View} view
 * @property {URLSearchParams} address
 * @property {Period} period
 * @property {Measure | undefined} measure the one that is charted; a view may have only lists
 * @property {Query} scope the range as the node resolved it, and the filters
 * @property {Query | null} scopeBefore the same for the previous period, if it has data
 * @property {Query} seriesQuery
 * @property {Answer} series every numeric measure, step by step
 * @property {string | null} zoneNote why the zone is not the one that was asked for
 * @property {AbortSignal} signal
 */

/** The zones that views have refused, with the reasons. @type {Map<string, string>} */
const refusedZones = new Map();

/** @param {View} view */
export function numericMeasures(view) {
  return view.measures.filter(({ type }) => type === "BIGINT" || type === "DOUBLE");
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
  const period = periodOf(view, address);
  const zoneKey = JSON.stringify([view.name, view.bucket_seconds, period.tz]);
  const zoneNote = refusedZones.get(zoneKey) ?? null;
  if (zoneNote) period.tz = "UTC";

  const { from, to, tz, step } = period;
  const where = sqlAnd(filtersOf(view, address).map(({ sql }) => sql));
  const measures = numericMeasures(view);
  const select = selecting(...measures);
  const seriesQuery = { from, to, step: step.name, tz, where, select, fill: "true" };
  try {
    const series = await ask(view.name, seriesQuery, signal);
    const measure = measures.find(({ name }) => name === address.get("measure")) ?? measures[0];
    const scope = { from: series.from, to: series.to && bucketEnd(view, series.to), where };
    const before = periodBefore(view, period, series);
    const scopeBefore = before && { ...before, tz, where };
    return {
      view,
      address,
      period,
      measure,
      scope,
      scopeBefore,
      seriesQuery,
      series,
      zoneNote,
      signal,
    };
  } catch (error) {
    if (!(error instanceof ApiError && error.message.startsWith("tz: ")) || tz === "UTC")
      throw error;
    refusedZones.set(zoneKey, error.message.slice("tz: ".length));
    return loadScene(view, address, signal);
  }
}

/**
 * The present, written as a time, would lie inside a closed bucket by the time of a later query.
 * @param {View} view
 * @param {string} time
 */
function bucketEnd({ bucket_seconds }, time) {
  const past = Date.parse(time) % (bucket_seconds * 1e3);
  if (past <= 0) return time;
  return new Date(Date.parse(time) - past + bucket_seconds * 1e3).toISOString().slice(0, 19) + "Z";
}
