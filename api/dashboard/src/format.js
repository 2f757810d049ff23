// Values as people read them. A measure has no declared unit, so its name stands in for one.

const whole = new Intl.NumberFormat("en");
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
/** @type {[string, number][]} */
const TIME_UNITS = [
  ["d", 86_400],
  ["h", 3_600],
  ["m", 60],
  ["s", 1],
];

/**
 * @param {unknown} value
 * @returns {value is Numeric}
 */
export function isNumeric(value) {
  return typeof value === "number" || typeof value === "bigint";
}

/**
 * With every digit.
 * @param {unknown} value
 */
export function exact(value) {
  const isWhole = typeof value === "bigint" || Number.isSafeInteger(value);
  return isWhole ? whole.format(/** @type {Numeric} */ (value)) : String(value ?? "–");
}

/**
 * @param {Numeric} value
 * @param {number} [compactFrom]
 */
export function number(value, compactFrom = 1e7) {
  const size = Math.abs(Number(value));
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return Number(value).toExponential(2);
  if (size >= compactFrom) return compact.format(value);
  return size >= 100 ? whole.format(Math.round(Number(value))) : rounded.format(value);
}

/** @param {number} fraction */
export function percent(fraction) {
  return `${number(Number((fraction * 100).toPrecision(Math.abs(fraction) < 0.01 ? 2 : 3)))}%`;
}

/** @param {Numeric} value */
export function bytes(value) {
  const steps = Math.floor(Math.log2(Math.max(Math.abs(Number(value)), 1)) / 10);
  const unit = Math.min(steps, BYTE_UNITS.length - 1);
  return `${number(Number(value) / 1024 ** unit)} ${BYTE_UNITS[unit]}`;
}

/**
 * Roughly, such as "12 ms" or "3 h".
 * @param {number} seconds
 */
export function duration(seconds) {
  if (Math.abs(seconds) < 1) return `${number(seconds * 1e3)} ms`;
  const [unit, size] = TIME_UNITS.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${number(unit === "s" ? seconds : Math.round(seconds / size))} ${unit === "m" ? "min" : unit}`;
}

/**
 * Exactly, as the API takes it: "90m".
 * @param {number} seconds
 */
export function span(seconds) {
  const [unit, size] = TIME_UNITS.find(([, size]) => seconds % size === 0) ?? ["s", 1];
  return `${seconds / size}${unit}`;
}

/** @param {string} time */
export function ago(time) {
  const seconds = Math.round((Date.now() - Date.parse(time)) / 1e3);
  return seconds < 2 ? "just now" : `${duration(seconds)} ago`;
}

/**
 * @param {string} name
 * @param {string} words such as "rate|ratio"
 */
export function hasWord(name, words) {
  return new RegExp(`(^|[^a-z0-9])(${words})($|[^a-z0-9])`, "i").test(name);
}

/** @param {Column} measure */
export function unitOf({ name, type }) {
  if (hasWord(name, "per|count")) return null;
  if (hasWord(name, "rate|ratio|share|ctr")) return type === "DOUBLE" ? "fraction" : null;
  if (hasWord(name, "bytes")) return "bytes";
  return hasWord(name, "ms") ? "ms" : null;
}

/**
 * @param {Column} measure
 * @param {unknown} value
 * @param {number} [compactFrom]
 */
export function measured(measure, value, compactFrom) {
  if (!isNumeric(value)) return String(value ?? "–");
  const unit = unitOf(measure);
  if (unit === "fraction" && Math.abs(Number(value)) <= 1) return percent(Number(value));
  if (unit === "bytes") return bytes(value);
  return number(value, compactFrom) + (unit === "ms" ? " ms" : "");
}

/**
 * A key's value.
 * @param {unknown} value
 */
export function keyText(value) {
  if (value === "") return "(empty)";
  return String(value ?? "(none)");
}

/**
 * `page_views` as "Page views".
 * @param {string} name
 */
export function heading(name) {
  const words = name.replaceAll("_", " ").trim() || name;
  return /^(p\d|os$|url$|ip$)/.test(words)
    ? words.replace(/^(os|url|ip)$/, (word) => word.toUpperCase())
    : words.replace(/^./, (letter) => letter.toUpperCase());
}

/**
 * Its values show the unit, so its title need not.
 * @param {Column} measure
 */
export function measureTitle(measure) {
  return heading(unitOf(measure) === "ms" ? measure.name.replace(/_ms$/, "") : measure.name);
}

/**
 * @param {Numeric} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;
}
