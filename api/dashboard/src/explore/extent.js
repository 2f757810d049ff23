// Where a view's data lies. A few events with absurd dates, such as the year 1 or 1970, would
// stretch "all" until the rest was one spike, so they are told apart from it.

import { ask } from "../api.js";
import { span } from "../format.js";
import { bounds, DAY_MS } from "./time.js";

/** @import {Span} from "./time.js" */
/** @typedef {Span & { before?: Span; after?: Span }} Extent The bulk, and strays at either end. */
/** @typedef {Span & { rows: Row[] }} Run Months with data that lie close together. */

const MIN_GAP_MS = 90 * DAY_MS;
const MAX_STRAY_SHARE = 0.01;
/** A time that was never set is the year 1, or the start of 1970. */
const UNSET_BEFORE = Date.UTC(1971, 0);

/** The latest answer for each view. @type {Map<number, { key: string; extent: Extent }>} */
const found = new Map();

/**
 * With any strays.
 * @param {View} view
 * @returns {Extent | null}
 */
export function wholeExtent({ data_from, data_to }) {
  return data_from && data_to ? { from: Date.parse(data_from), to: Date.parse(data_to) } : null;
}

/**
 * @param {View} view
 * @param {string[]} additive the measures that tell few events from many
 * @param {AbortSignal} signal
 * @returns {Promise<Extent | null>}
 */
export async function loadExtent(view, additive, signal) {
  const whole = wholeExtent(view);
  if (!whole || whole.to - whole.from <= MIN_GAP_MS) return whole;
  // Asked again when the data reaches a new hour.
  const key = `${view.data_from} ${view.data_to?.slice(0, 13)}`;
  let known = found.get(view.id);
  if (known?.key !== key) {
    known = { key, extent: await withoutStrays(view, whole, additive, signal) };
    found.set(view.id, known);
  }
  return known.extent.after ? known.extent : { ...known.extent, to: whole.to };
}

/**
 * @param {View} view
 * @param {Span} whole
 * @param {string[]} additive
 * @param {AbortSignal} signal
 */
async function withoutStrays(view, whole, additive, signal) {
  const select = additive.join(",") || "time";
  const { rows } = await ask(view.name, { step: "1mo", select }, signal);
  const runs = runsOf(rows);
  const isBulk = (/** @type {Run} */ run) =>
    run.from >= UNSET_BEFORE && !isSlight(run.rows, rows, additive);
  const [first, last] = [runs.findIndex(isBulk), runs.findLastIndex(isBulk)];
  /** @type {Extent} */
  const extent = { ...whole };
  if (first < 0) return extent;

  // Strays do no harm unless they would take over half of the chart.
  const length = runs[last].to - runs[first].from;
  if (first > 0 && runs[first].from - whole.from > length) {
    extent.before = { from: whole.from, to: runs[first - 1].to };
    extent.from = (await spanWithData(view, runs[first].rows[0], signal)).from;
  }
  if (last < runs.length - 1 && whole.to - runs[last].to > length) {
    extent.after = { from: runs[last + 1].from, to: whole.to };
    extent.to = (await spanWithData(view, runs[last].rows.slice(-1)[0], signal)).to;
  }
  return extent;
}

/**
 * @param {Row} row of a query by month, in UTC
 * @returns {Span}
 */
function monthOf({ time }) {
  const start = new Date(String(time));
  return { from: start.getTime(), to: start.setUTCMonth(start.getUTCMonth() + 1) };
}

/** @param {Row[]} months */
function runsOf(months) {
  /** @type {Run[]} */
  const runs = [];
  for (const row of months) {
    const [{ from, to }, run] = [monthOf(row), runs.at(-1)];
    if (run && from - run.to < MIN_GAP_MS) Object.assign(run, { to, rows: [...run.rows, row] });
    else runs.push({ from, to, rows: [row] });
  }
  return runs;
}

/**
 * Whether `some` rows are a slight part of `all`, by every measure that can tell.
 * @param {Row[]} some
 * @param {Row[]} all
 * @param {string[]} measures
 */
function isSlight(some, all, measures) {
  /** @type {(rows: Row[], name: string) => number} */
  const size = (rows, name) => rows.reduce((sum, row) => sum + Math.abs(Number(row[name])), 0);
  const shares = measures.map((name) => size(some, name) / size(all, name)).filter(Number.isFinite);
  return shares.length > 0 && shares.every((share) => share < MAX_STRAY_SHARE);
}

/**
 * The part of a month that has data, to the hour.
 * @param {View} view
 * @param {Row} row
 * @param {AbortSignal} signal
 * @returns {Promise<Span>}
 */
async function spanWithData({ name, bucket_seconds }, row, signal) {
  const [month, step] = [monthOf(row), 3_600 % bucket_seconds ? bucket_seconds : 3_600];
  const { rows } = await ask(name, { ...bounds(month), step: span(step), select: "time" }, signal);
  const starts = rows.map(({ time }) => Date.parse(String(time)));
  return starts.length ? { from: starts[0], to: starts[starts.length - 1] + step * 1e3 } : month;
}
