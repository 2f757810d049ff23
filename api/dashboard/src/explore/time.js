// Instants, as milliseconds since 1970: their buckets, and what a zone's clocks read at them.

/** @typedef {{ from: number; to: number }} Span It includes `from`, and not `to`. */

export const DAY_MS = 86_400_000;

/** @type {Map<string, Intl.DateTimeFormat>} */
const offsetFormats = new Map();

/**
 * @param {View} view
 * @param {number} instant
 */
export function floorToBucket({ bucket_seconds }, instant) {
  return Math.floor(instant / (bucket_seconds * 1e3)) * bucket_seconds * 1e3;
}

/**
 * @param {View} view
 * @param {number} instant
 */
export function ceilToBucket(view, instant) {
  return -floorToBucket(view, -instant);
}

/** @param {number} instant */
export function utcText(instant) {
  return new Date(instant).toISOString().replace(".000", "");
}

/**
 * As a query's parameters.
 * @param {Span} span
 */
export function bounds({ from, to }) {
  return { from: utcText(from), to: utcText(to) };
}

export function localZone() {
  return new Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC";
}

/** @param {string} zone */
export function isKnownZone(zone) {
  try {
    offsetMs(0, zone);
    return true;
  } catch {
    return false;
  }
}

/**
 * @param {number} instant
 * @param {string} timeZone
 */
function offsetMs(instant, timeZone) {
  const format =
    offsetFormats.get(timeZone) ??
    new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
  offsetFormats.set(timeZone, format);
  const [, sign = "+", hours = 0, minutes = 0, seconds = 0] =
    /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(format.format(instant)) ?? [];
  return Number(`${sign}1e3`) * (3_600 * Number(hours) + 60 * Number(minutes) + Number(seconds));
}

/**
 * The instant at which UTC's clocks read what the zone's do at this one.
 * @param {number} instant
 * @param {string} zone
 */
export function toClock(instant, zone) {
  return instant + offsetMs(instant, zone);
}

/**
 * Undoes `toClock`.
 * @param {number} reading
 * @param {string} zone
 */
export function fromClock(reading, zone) {
  return reading - offsetMs(reading - offsetMs(reading, zone), zone);
}
