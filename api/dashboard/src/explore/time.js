// Instants, as milliseconds since 1970: their buckets, and what a zone's clocks read at them.

/** @typedef {{ from: number; to: number }} Span It includes `from`, and not `to`. */

export const DAY_MS = 86_400_000;

/** @type {Map<string, Intl.DateTimeFormat>} */
const offsetFormats = new Map();

/**
 * The width of the bucket at an instant. Old ones are wider in a view that is downsampled.
 * @param {View} view
 * @param {number} instant
 */
export function bucketMs(view, instant) {
  const tier = view.downsampled.findLast(({ before }) => instant < Date.parse(before));
  return (tier ?? view).bucket_seconds * 1e3;
}

/**
 * @param {View} view
 * @param {number} instant
 */
export function floorToBucket(view, instant) {
  const width = bucketMs(view, instant);
  return Math.floor(instant / width) * width;
}

/**
 * As the node reads a query's bounds.
 * @param {View} view
 * @param {number} instant
 */
export function ceilToBucket(view, instant) {
  const width = bucketMs(view, instant);
  return Math.ceil(instant / width) * width;
}

/**
 * Whether the view can count just this span, with no bucket across either end.
 * @param {View} view
 * @param {Span} span
 */
export function isInWholeBuckets(view, { from, to }) {
  return [from, to].every((end) => end === floorToBucket(view, end));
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
