// Works out the range, step and zone to ask for, from the address and the data that a view has.

import { now } from "../clock.js";
import { span } from "../format.js";
import { bucketMs, ceilToBucket, localZone, utcText } from "./time.js";

/** @import {Extent} from "./extent.js" */

const [HOUR, DAY] = [3_600, 86_400];
const RANGES = new Map([
  ["1h", HOUR],
  ["24h", DAY],
  ["7d", 7 * DAY],
  ["30d", 30 * DAY],
  ["90d", 90 * DAY],
  ["1y", 365 * DAY],
]);
const CLOCK_STEPS = [1, 10, 30, 60, 300, 600, 900, 1_800, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY];
/** @type {Step[]} */
const CALENDAR_STEPS = [
  { name: "1w", seconds: 7 * DAY },
  { name: "1mo", seconds: 31 * DAY },
];
const MAX_STEPS = 2_200;
const MAX_SKEW_MS = 5 * 60_000;
/** Such as `now`, `-7d` or `now-90m`. */
const RELATIVE = /^(?=.)(?:now)?(?:-(\d+)(ms|s|m|h|d|w|mo|y))?$/;
/** @type {Record<string, number>} */
const UNIT_SECONDS = {
  ms: 1e-3,
  s: 1,
  m: 60,
  h: HOUR,
  d: DAY,
  w: 7 * DAY,
  mo: 31 * DAY,
  y: 365 * DAY,
};

/** @typedef {{ name: string; seconds: number }} Step */

/**
 * @typedef {object} Period
 * @property {string} range one of `ranges`, or "custom"
 * @property {string[]} ranges those that the view's bucket allows
 * @property {Step} step
 * @property {Step[]} steps those that suit the range
 * @property {string | null} from
 * @property {string | null} to
 * @property {number} seconds how long the range is; roughly, unless it is a named one
 * @property {string} tz
 */

/**
 * @param {View} view
 * @param {URLSearchParams} address
 * @param {Extent | null} extent
 * @returns {Period}
 */
export function periodOf(view, address, extent) {
  const ranges = [...RANGES.keys()].filter((name) => lengthOf(name) >= 2 * view.bucket_seconds);
  ranges.push("all");
  const [from, to] = [address.get("from") || null, address.get("to") || null];
  const asked = ranges.find((name) => name === address.get("range"));
  const range = from || to ? "custom" : (asked ?? usualRange(view, extent, ranges));
  // Only "all" leaves strays out.
  const first = (range === "custom" ? extent?.before?.from : undefined) ?? extent?.from;
  const [start, end] = [
    from ? roughInstant(from) : (first ?? now()),
    to ? roughInstant(to) : range === "all" ? (extent?.to ?? now()) : openEnd(view, from),
  ];
  const seconds = lengthOf(range) || Math.max(Math.round((end - start) / 1e3) || 0, 1);
  const steps = stepsFor(view.bucket_seconds, seconds);
  const widest = bucketMs(
    view,
    Math.max(lengthOf(range) ? now() - seconds * 1e3 : start, first ?? start),
  );
  const step =
    steps.find(({ name }) => name === address.get("step")) ?? usualStep(steps, seconds, widest);
  const period = { range, ranges, step, steps, seconds, tz: address.get("tz") || localZone() };
  if (range === "custom") return { ...period, from, to };
  if (range === "all") {
    const from = extent?.before ? utcText(extent.from) : null;
    return { ...period, from, to: extent?.after ? utcText(extent.to) : null };
  }
  // A view opens with any events that are dated ahead. A range that the reader chose has only those
  // that a sender's fast clock would explain.
  const includesAhead = leadMs(view) > 0 && (!asked || !liesAhead(view));
  // The node rounds `from` down to a step, so "7d" by day is today and the six days before it.
  const relative = `-${span(Math.max(seconds - step.seconds, 1))}`;
  return { ...period, from: relative, to: includesAhead ? null : "now" };
}

/**
 * Whether some events are dated further ahead than a sender's fast clock would explain.
 * @param {View} view
 */
export function liesAhead(view) {
  return leadMs(view) > MAX_SKEW_MS;
}

/**
 * How far the data reaches past the open bucket.
 * @param {View} view
 */
function leadMs(view) {
  return Date.parse(view.data_to ?? "") - ceilToBucket(view, now());
}

/**
 * Where a range with no `to` ends: with the data, but a relative one no sooner than the present.
 * @param {View} view
 * @param {string | null} from
 */
function openEnd({ data_to }, from) {
  const end = data_to ? Date.parse(data_to) : now();
  return RELATIVE.test(from ?? "") ? Math.max(end, now()) : end;
}

/**
 * A bound in any of the node's forms, near enough to choose a step by. The node's reply has the
 * range that it really read.
 * @param {string} text
 */
function roughInstant(text) {
  const [isRelative, count = 0, unit = "s"] = RELATIVE.exec(text) ?? [];
  if (isRelative) return now() - Number(count) * UNIT_SECONDS[unit] * 1e3;
  const epoch = Number(text);
  if (Number.isFinite(epoch)) return Math.abs(epoch) < 1e11 ? epoch * 1e3 : epoch;
  // An offset's `+` that was not escaped in the address arrives as a space.
  const written = text.replace(/(:[\d.]+) (\d\d:?\d\d)$/, "$1+$2");
  return Date.parse(/[T ][\d:.]+$/.test(written) ? `${written}Z` : written);
}

/** @param {string} range */
function lengthOf(range) {
  return RANGES.get(range) ?? 0;
}

/**
 * Recent data opens on its last week at most, and older data whole. So does an empty view, whose
 * warnings of what it missed are for any time.
 * @param {View} view
 * @param {Extent | null} extent
 * @param {string[]} ranges
 */
function usualRange({ data_to }, extent, ranges) {
  if (!extent || now() - Date.parse(data_to ?? "") > DAY * 1e3) return "all";
  const age = (now() - extent.from) / 1e3;
  // Local times that were read as UTC can all lie ahead.
  if (age < 0) return "all";
  return ranges.find((range) => lengthOf(range) > age || range === "7d") ?? "all";
}

/**
 * @param {number} bucket
 * @param {number} length
 */
function stepsFor(bucket, length) {
  const widths = new Set([bucket, ...CLOCK_STEPS.filter((width) => width % bucket === 0)]);
  const all = [
    ...[...widths].map((seconds) => ({ name: span(seconds), seconds })),
    ...CALENDAR_STEPS,
  ];
  const coarse = all.filter(({ name, seconds }) => length / seconds <= MAX_STEPS || name === "1mo");
  return coarse.filter(({ seconds }, place) => place === 0 || length / seconds >= 2);
}

/**
 * Hours and days read best, so they may be more crowded.
 * @param {Step[]} steps
 * @param {number} length
 * @param {number} widestMs the range's widest bucket, which finer steps would draw as spikes
 */
function usualStep(steps, length, widestMs) {
  /** @param {Step} step */
  const suits = ({ seconds }) => {
    if (seconds * 1e3 < widestMs) return false;
    if (seconds === HOUR || seconds === DAY) return length / seconds <= 400;
    return length / seconds <= 150 && (seconds < HOUR || seconds > DAY);
  };
  return steps.find(suits) ?? steps[steps.length - 1];
}
