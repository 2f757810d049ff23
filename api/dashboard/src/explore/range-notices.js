// What the reader should know of the range: its zone, and events with odd dates in or out of it.

import { link } from "../address.js";
import { h } from "../dom.js";
import { notice } from "../widgets.js";
import { instantText, spanText } from "./dates.js";
import { liesAhead } from "./period.js";
import { bounds } from "./time.js";

/** @import {Scene} from "./scene.js" */

/** @param {Scene} scene */
export function rangeNotices(scene) {
  const { zoneNote, period, extent } = scene;
  const strays = period.range === "all" ? [extent?.before, extent?.after] : [];
  return [
    zoneNote && notice("info", `Times are in UTC: ${zoneNote}.`),
    aheadNotice(scene),
    ...strays.map((span) => span && strayNotice(span)),
  ];
}

/** @param {Scene} scene */
function aheadNotice({ view, period, span }) {
  if (!liesAhead(view) || !span) return null;
  const end = Date.parse(String(view.data_to));
  const text = `Some events are dated ahead of the present, up to ${instantText(end, period.tz)}.`;
  if (span.to >= end) return notice("info", `${text} This range includes them.`);
  if (period.to !== "now") return null;
  const href = link({ from: period.from, to: null, range: null, step: null });
  return notice("info", `${text} This range ends before them.`, h("a", { href }, "Include them"));
}

/** @param {import("./time.js").Span} span */
function strayNotice(span) {
  // Zones had odd offsets long ago, which would cut through the buckets.
  const href = link({ ...bounds(span), tz: "UTC", range: null, step: null });
  const text = `Some events are dated far from the rest, and are left out: ${spanText(span, "UTC")}.`;
  return notice("info", text, h("a", { href }, "Show them"));
}
