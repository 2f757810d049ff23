// Panels of the stream's other views, which fill out a view that has few of its own. Those views
// may have wider buckets, or be downsampled, and then cannot answer for just the page's range.

import { freshLink, link } from "../address.js";
import { now } from "../clock.js";
import { h } from "../dom.js";
import { span as spanName } from "../format.js";
import { placeholder } from "../widgets.js";
import { spanText } from "./dates.js";
import { numericMeasures } from "./scene.js";
import { bounds, bucketMs, ceilToBucket, floorToBucket } from "./time.js";

/** @import {PanelScene} from "./panels.js" */
/** @import {Scene} from "./scene.js" */

/** Numbers for a range that is longer than the page's by more than this say little about it. */
const MAX_STRETCH = 2;

/**
 * @typedef {object} Loan
 * @property {PanelScene} scene
 * @property {string | false} otherRange what its numbers are for, if not for the page's range
 * @property {HTMLElement | false} excuse shown in place of numbers, if they would say too little
 */

/**
 * The other views lack this one's keys, so there are none under a filter. Nor are there for a
 * customer, who is not told which views share a stream.
 * @param {Scene} scene
 * @param {View[]} views
 */
export function loans(scene, views) {
  const { view: shown, scope } = scene;
  if (scope.where || !shown.stream) return [];
  return views
    .filter((view) => view !== shown && view.stream === shown.stream)
    .sort((left, right) => listCount(right) - listCount(left))
    .flatMap((view) => (scene.span ? [loan(scene, scene.span, view)] : []));
}

/** @param {View} view */
function listCount({ measures }) {
  return measures.filter(({ type }) => type === "LIST").length;
}

/**
 * @param {Scene} scene
 * @param {import("./time.js").Span} asked
 * @param {View} view
 * @returns {Loan}
 */
function loan({ view: shown, address, period, measure: chosen, signal }, asked, view) {
  const span = { from: floorToBucket(view, asked.from), to: ceilToBucket(view, asked.to) };
  // Downsampling forgets where in a wide bucket the data ended.
  const dataTo = ceilToBucket(view, Date.parse(view.data_to ?? ""));
  // Widening adds nothing at an open end, where there is no data, or past the present.
  const addsBefore = period.from !== null && Date.parse(view.data_from ?? "") < asked.from;
  const endsLast = asked.to >= Math.max(now(), Date.parse(shown.data_to ?? ""));
  const addsAfter = period.to !== null && !endsLast && dataTo > asked.to;
  const addedMs = (addsBefore ? asked.from - span.from : 0) + (addsAfter ? span.to - asked.to : 0);

  const range = spanText(span, period.tz);
  const bucket = spanName(
    bucketMs(view, addsBefore && span.from < asked.from ? asked.from : asked.to) / 1e3,
  );
  const widen = h(
    "a",
    { href: link({ ...bounds(span), range: null, step: null }) },
    `Show ${range}`,
  );
  const measures = numericMeasures(view);
  return {
    scene: {
      view,
      address: new URLSearchParams([...address].filter(([name]) => name.startsWith("tree."))),
      measure: measures.find(({ name }) => name === chosen?.name) ?? measures[0],
      span,
      scope: { ...bounds(span), tz: period.tz },
      signal,
      total: null,
      linkTo: (changes) => freshLink({ view: view.name, ...changes }),
    },
    otherRange: addedMs > 0 && `For ${range}, in whole buckets of ${bucket}`,
    excuse:
      addedMs > (MAX_STRETCH - 1) * (asked.to - asked.from) &&
      placeholder(`Its buckets of ${bucket} are too wide for this range.`, widen),
  };
}
