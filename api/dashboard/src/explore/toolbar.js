// The view's title, the choice of period, and the filters in force.

import { address, go, link } from "../address.js";
import { h } from "../dom.js";
import { queryExport } from "../export.js";
import { sqlName } from "../sql/text.js";
import { icon, openDialog, select } from "../widgets.js";
import { rangeText } from "./dates.js";
import { eventsButton } from "./events.js";
import { filtersOf } from "./filters.js";
import { selecting, singleMeasures } from "./scene.js";
import { localZone } from "./time.js";

/** @import {Period} from "./period.js" */
/** @import {Scene} from "./scene.js" */

/** The order is fixed, so that the arrow keys can walk through it. */
const ZONES = [...new Set([localZone(), "UTC", ...Intl.supportedValuesOf("timeZone")])];

/**
 * @param {View} view
 * @param {Period} period
 * @param {Scene} [scene] none if the query failed
 */
export function toolbar(view, period, scene) {
  const series = scene?.series;
  const totals = { ...scene?.scope, select: selecting(...singleMeasures(view)) };
  // The zone that was asked for, even if the page fell back on UTC: the next arrow goes on from it.
  const zone = address().get("tz") || localZone();
  const zones = ZONES.includes(zone) ? ZONES : [...ZONES, zone];
  const events = scene?.span && {
    view,
    span: scene.span,
    zone: period.tz,
    where: scene.scope.where,
  };
  /** @param {string} range */
  const rangeLink = (range) => {
    const href = link({ range, from: null, to: null, step: null });
    const text = range === "all" ? "All" : range;
    return h("a", { href, "aria-current": range === period.range && "true" }, text);
  };
  const custom = {
    "aria-current": period.range === "custom" && "true",
    onclick: () => askForRange(period, series),
  };
  return [
    h(
      "div",
      { class: "title" },
      h("h1", {}, view.name),
      h("p", {}, series && rangeText(view, series, period.tz)),
    ),
    h(
      "div",
      { class: "controls" },
      view.keys.length > 0 && h("button", { onclick: () => askForCondition(view) }, "Filter"),
      h(
        "div",
        { class: "segments", role: "group", "aria-label": "Range" },
        period.ranges.map(rangeLink),
        h("button", custom, "Custom"),
      ),
      select(
        "Step",
        period.steps.map(({ name }) => [name, `by ${name}`]),
        period.step.name,
        (step) => go(link({ step }), "step"),
      ),
      select(
        "Time zone",
        zones.map((zone) => [zone, zone.replaceAll("_", " ")]),
        zone,
        (tz) => go(link({ tz }), "tz"),
      ),
      events && eventsButton(view.name, events),
      scene && singleMeasures(view).length > 0 && queryExport("Totals", view.name, totals),
    ),
    h("div", { class: "chips" }, filtersOf(view, address()).map(chip)),
  ];
}

/** @param {import("./filters.js").Filter} filter */
function chip({ parameter, key = "where", text }) {
  const attributes = {
    href: link({ [parameter]: null }),
    "aria-label": `Remove filter: ${key} ${text}`,
  };
  return h("a", attributes, h("b", {}, key), h("bdi", {}, text), icon("close"));
}

/**
 * @param {Period} period
 * @param {Answer} [series]
 */
function askForRange({ tz }, series) {
  const [from, to] = [series?.from, series?.to].map((time) =>
    h("input", { type: "datetime-local", required: true, value: time?.slice(0, 16) }),
  );
  const check = () => to.setCustomValidity(from.value < to.value ? "" : "To must be after From.");
  from.oninput = to.oninput = check;
  check();
  const onsubmit = () => go(link({ from: from.value, to: to.value, tz, range: null, step: null }));
  openDialog(
    `A range in ${tz}`,
    h(
      "form",
      { method: "dialog", onsubmit },
      h("label", {}, "From", from),
      h("label", {}, "To", to),
      h("button", { class: "primary" }, "Show"),
    ),
  );
}

/** @param {View} view */
function askForCondition({ keys }) {
  const example = `${sqlName(keys[0].name)} ${keys[0].type === "TEXT" ? "LIKE '%a%'" : "IS NOT NULL"}`;
  const value = address().get("where");
  const field = h("input", { value, placeholder: example, autofocus: true, spellcheck: "false" });
  const onsubmit = () => go(link({ where: field.value.trim() || null }));
  openDialog(
    "Filter",
    h(
      "p",
      {},
      "Click a value in any panel, or write a SQL condition on ",
      keys.map(({ name }, place) => [place > 0 && ", ", h("code", {}, sqlName(name))]),
      ".",
    ),
    h(
      "form",
      { method: "dialog", onsubmit },
      h("label", {}, "Where", field),
      h("button", { class: "primary" }, "Apply"),
    ),
  );
}
