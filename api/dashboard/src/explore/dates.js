// Writes times for people. A reply's come in the query's zone, so their own clock reading is shown.

import { bucketMs, ceilToBucket, toClock, utcText } from "./time.js";

/** @type {Intl.DateTimeFormatOptions} */
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
/** @type {Intl.DateTimeFormatOptions} */
const DATE = { day: "numeric", month: "short", year: "numeric" };

/**
 * @param {string} time
 * @param {Intl.DateTimeFormatOptions} parts
 */
function write(time, parts) {
  const reading = new Date(`${time.slice(0, 19)}Z`);
  if (Number.isNaN(reading.getTime())) return time;
  return reading.toLocaleString("en-GB", { ...parts, timeZone: "UTC" });
}

/**
 * @param {string} time
 * @param {number} stepSeconds
 */
export function stepText(time, stepSeconds) {
  if (stepSeconds > 7 * 86_400) return write(time, { month: "long", year: "numeric" });
  if (stepSeconds > 86_400) return `Week of ${write(time, DATE)}`;
  const clock = stepSeconds < 86_400 ? CLOCK : {};
  const second = stepSeconds % 60 ? "2-digit" : undefined;
  return write(time, { weekday: "short", ...DATE, ...clock, second });
}

/**
 * The range that was read. An answer's own bounds take no account of downsampling.
 * @param {View} view
 * @param {Answer} answer
 * @param {string} zone
 */
export function rangeText(view, { from, to }, zone) {
  /** @param {string} end */
  const text = (end) => {
    const instant = Date.parse(end);
    const isDownsampled = bucketMs(view, instant) > view.bucket_seconds * 1e3;
    return isDownsampled
      ? instantText(ceilToBucket(view, instant), zone)
      : write(end, { ...DATE, ...CLOCK });
  };
  return from && to ? [from, to].map(text).join(" – ") : "";
}

/**
 * @param {number} instant
 * @param {string} zone
 */
export function instantText(instant, zone) {
  return write(utcText(toClock(instant, zone)), { ...DATE, ...CLOCK });
}

/**
 * The date is written once if both ends have the same.
 * @param {import("./time.js").Span} span
 * @param {string} zone
 */
export function spanText(span, zone) {
  const [from, to] = [span.from, span.to].map((end) => utcText(toClock(end, zone)));
  const hasSeconds = span.from % 60_000 !== 0 || span.to % 60_000 !== 0;
  const clock = { ...CLOCK, second: hasSeconds ? /** @type {const} */ ("2-digit") : undefined };
  const endDate = from.slice(0, 10) === to.slice(0, 10) ? {} : DATE;
  return `${write(from, { ...DATE, ...clock })} – ${write(to, { ...endDate, ...clock })}`;
}
