// The previous period: which times it is, and which parts of the two may fairly be compared.

import { now } from "../clock.js";
import {
  bucketMs,
  ceilToBucket,
  DAY_MS,
  floorToBucket,
  fromClock,
  isInWholeBuckets,
  toClock,
} from "./time.js";

/** @import {Period} from "./period.js" */
/** @import {Span} from "./time.js" */

/** The view must have data from this near the previous period's start. */
const MAX_MISSING_SHARE = 0.02;
/** A change in less of the range than this says little about the whole. */
const MIN_COMPARED_SHARE = 0.5;

/**
 * @typedef {object} Comparison
 * @property {(instant: number) => number} earlier the matching time in the previous period
 * @property {Span} previous all of it
 * @property {Span[]} closed The buckets of this period that have closed, and their like in the
 *   previous one; or nothing. An open or future bucket against a whole one would show as a fall.
 * @property {string | null} excuse why there is nothing in `closed`
 */

/**
 * @param {View} view
 * @param {Period} period
 * @param {Span} span the period in the view's finest buckets
 * @param {number} dataFrom
 * @returns {Comparison | null}
 */
export function comparisonOf(view, period, span, dataFrom) {
  if (period.range === "all" || span.to <= span.from) return null;
  const earlier = shiftOf(period, span);
  const from = earlier(span.from);
  const end = Math.min(span.to, floorToBucket(view, now()));
  const wanted = [
    { from: span.from, to: end },
    { from, to: earlier(end) },
  ];
  const [present, past] = wanted.every((it) => isInWholeBuckets(view, it))
    ? wanted
    : cutAlike(view, wanted);
  if (dataFrom > Math.min(from, past.from) + MAX_MISSING_SHARE * (span.from - from)) return null;
  const previous = { from, to: Math.min(earlier(span.to), span.from) };
  /** @param {string} excuse */
  const without = (excuse) => ({ earlier, previous, closed: [], excuse });
  if (end <= span.from) return without("too early to compare");
  if (present.to - present.from < MIN_COMPARED_SHARE * (end - span.from))
    return without("buckets too wide to compare");
  return { earlier, previous, closed: [present, past], excuse: null };
}

/**
 * Equally long parts of two periods, in whole buckets. The node would round each bound on its own,
 * and so read more of one period than of the other.
 * @param {View} view
 * @param {Span[]} periods
 */
function cutAlike(view, [present, past]) {
  // Buckets only narrow as time goes on. So an edge, moved on by some of the widest, is an edge.
  const widest = bucketMs(view, past.from);
  const shift = Math.max(Math.round((present.from - past.from) / widest), 1) * widest;
  const from = ceilToBucket(view, present.from - shift);
  const to = Math.min(floorToBucket(view, present.to - shift), from + shift);
  return [
    { from: from + shift, to: to + shift },
    { from, to },
  ];
}

/**
 * A range of calendar days moves by the zone's clock, so that midnight stays midnight when the
 * clocks change. Any other moves by its length.
 * @param {Period} period
 * @param {Span} span
 * @returns {Comparison["earlier"]}
 */
function shiftOf({ range, seconds, step, tz, to: askedEnd }, span) {
  const [from, to] = [toClock(span.from, tz), toClock(span.to, tz)];
  const [isCustom, stepMs] = [range === "custom", step.seconds * 1e3];
  const isInDays = from % DAY_MS === 0 && (stepMs >= DAY_MS || (isCustom && to % DAY_MS === 0));
  const length = isInDays ? to - from : span.to - span.from;
  // A range that ends now takes in the rest of the open step, so that the steps line up.
  const unit = askedEnd === "now" ? Math.min(stepMs, DAY_MS) : 1;
  const shift = isCustom ? Math.ceil(length / unit) * unit : seconds * 1e3;
  return (instant) => (isInDays ? fromClock(toClock(instant, tz) - shift, tz) : instant - shift);
}
