// Writes the times of a reply. They come in the query's zone, so their own clock reading is shown.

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

/** @param {Answer} answer */
export function rangeText({ from, to }) {
  return from && to ? [from, to].map((end) => write(end, { ...DATE, ...CLOCK })).join(" – ") : "";
}
