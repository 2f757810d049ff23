// Works out the range, step and zone to ask for, from the address and the data that a view has.

import { span } from "../format.js";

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
const MOST_STEPS = 2_200;

/** @typedef {{ name: string; seconds: number }} Step */

/**
 * @typedef {object} Period
 * @property {string} range one of `ranges`, or "custom"
 * @property {string[]} ranges those that the view's bucket allows
 * @property {Step} step
 * @property {Step[]} steps those that suit the range
 * @property {string | null} from
 * @property {string | null} to
 * @property {number} seconds how long the range is
 * @property {string} tz
 */

/**
 * @param {View} view
 * @param {URLSearchParams} address
 * @returns {Period}
 */
export function periodOf(view, address) {
  const ranges = [...RANGES.keys()].filter((name) => lengthOf(name) >= 2 * view.bucket_seconds);
  ranges.push("all");
  const [from, to, asked] = [address.get("from"), address.get("to"), address.get("range") ?? ""];
  const range = from || to ? "custom" : ranges.includes(asked) ? asked : usualRange(view, ranges);
  const seconds = lengthOf(range) || secondsBetween(from ?? view.data_from, to ?? view.data_to);
  const steps = stepsFor(view.bucket_seconds, seconds);
  const step = steps.find(({ name }) => name === address.get("step")) ?? usualStep(steps, seconds);
  const period = { range, ranges, step, steps, seconds, tz: address.get("tz") || localZone() };
  if (!RANGES.has(range)) return { ...period, from, to };
  // The node rounds `from` down to a step, so "7d" by day is today and the six days before it.
  return { ...period, from: `-${span(Math.max(seconds - step.seconds, 1))}`, to: "now" };
}

/**
 * The period of the same length before an answer's, if the view has data for nearly all of it.
 * @param {View} view
 * @param {Period} period
 * @param {Answer} answer
 */
export function periodBefore(view, { seconds }, { from, to }) {
  if (!from || !to || !view.data_from) return null;
  if (Date.parse(view.data_from) > Date.parse(from) - 0.98 * seconds * 1e3) return null;
  /**
   * Whole days go by the zone's clock, so that midnight stays midnight.
   * @param {string} time
   */
  const earlier = (time) => {
    const isByClock = seconds % DAY === 0;
    const instant = Date.parse(isByClock ? `${time.slice(0, 19)}Z` : time) - seconds * 1e3;
    return new Date(instant).toISOString().slice(0, 19) + (isByClock ? "" : "Z");
  };
  return { from: earlier(from), to: earlier(to) };
}

export function localZone() {
  return new Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC";
}

/** @param {string} range */
function lengthOf(range) {
  return RANGES.get(range) ?? 0;
}

/**
 * Recent data opens on its last week at most, and older data whole. So does an empty view, whose
 * warnings of what it missed are for any time.
 * @param {View} view
 * @param {string[]} ranges
 */
function usualRange({ data_from, data_to }, ranges) {
  if (!data_from || secondsBetween(data_to, null) > DAY) return "all";
  // Local times that were read as UTC can all lie ahead.
  if (Date.parse(data_from) > Date.now()) return "all";
  const age = secondsBetween(data_from, null);
  return ranges.find((range) => lengthOf(range) > age || range === "7d") ?? "all";
}

/**
 * A missing end is now. A time with no offset is read as UTC.
 * @param {(string | null)[]} ends
 */
function secondsBetween(...ends) {
  const [from, to] = ends.map((time) =>
    time === null ? Date.now() : Date.parse(/T[\d:]+$/.test(time) ? `${time}Z` : time),
  );
  return Number.isNaN(to - from) ? 7 * DAY : Math.max(Math.round((to - from) / 1e3), 1);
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
  const coarse = all.filter(
    ({ name, seconds }) => length / seconds <= MOST_STEPS || name === "1mo",
  );
  return coarse.filter(({ seconds }, place) => place === 0 || length / seconds >= 2);
}

/**
 * Hours and days read best, so they may be more crowded.
 * @param {Step[]} steps
 * @param {number} length
 */
function usualStep(steps, length) {
  /** @param {Step} step */
  const suits = ({ seconds }) => {
    if (seconds === HOUR || seconds === DAY) return length / seconds <= 400;
    return length / seconds <= 150 && (seconds < HOUR || seconds > DAY);
  };
  return steps.find(suits) ?? steps[steps.length - 1];
}
