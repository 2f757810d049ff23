// Values as people read them. A measure has no declared unit, so its name stands in for one.

import { now } from "./clock.js";

const whole = new Intl.NumberFormat("en");
const full = new Intl.NumberFormat("en", { maximumFractionDigits: 20 });
const cents = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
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
 * Without the last digits, where sums of binary fractions go astray: 95896.71999999997 is 95896.72.
 * It keeps twelve digits, or four decimals if that is more.
 * @param {number} value
 */
function denoised(value) {
  if (Number.isInteger(value)) return value;
  const wholeDigits = Math.floor(Math.log10(Math.abs(value))) + 1;
  return Number(value.toPrecision(Math.max(12, wholeDigits + 4)));
}

/**
 * With every digit that means something.
 * @param {unknown} value
 */
export function exact(value) {
  if (!isNumeric(value)) return String(value ?? "–");
  const clean = typeof value === "number" ? denoised(value) : value;
  return String(clean).includes("e") ? String(clean) : full.format(clean);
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

/**
 * As `number`, but with two decimals if it has any, since it may be money.
 * @param {Numeric} value
 * @param {number} [compactFrom]
 */
export function amount(value, compactFrom = 1e7) {
  const size = Math.abs(Number(value));
  const hasCents = size >= 1 && size < compactFrom && !Number.isInteger(denoised(size));
  return hasCents ? cents.format(value) : number(value, compactFrom);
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
  const seconds = Math.round((now() - Date.parse(time)) / 1e3);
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
 * @param {Column & Partial<Measure>} measure
 * @param {unknown} value
 * @param {number} [compactFrom]
 */
export function measured(measure, value, compactFrom) {
  if (!isNumeric(value)) return String(value ?? "–");
  const unit = unitOf(measure);
  if (unit === "fraction" && Math.abs(Number(value)) <= 1) return percent(Number(value));
  if (unit === "bytes") return bytes(value);
  if (unit === "ms") return `${number(value, compactFrom)} ms`;
  return (measure.relative_error ? number : amount)(value, compactFrom);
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
 * A value in a table of rows. Digits are not grouped, since a number may be an id.
 * @param {unknown} value
 */
export function cellText(value) {
  return value === null ? "NULL" : keyText(typeof value === "number" ? denoised(value) : value);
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
