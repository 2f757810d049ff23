// A tile for each measure: its total, its change since the previous period, and its shape.

import { link } from "../address.js";
import { ask } from "../api.js";
import { h } from "../dom.js";
import { exact, hasWord, isNumeric, measured, measureTitle, percent } from "../format.js";
import { spanText } from "./dates.js";
import { selecting, singleMeasures } from "./scene.js";
import { bounds } from "./time.js";

/** @import {Scene} from "./scene.js" */

const BETTER_WHEN_LOWER = "errors?|fail\\w*|denied|slow|latency|duration|ms|p\\d+";

/** @param {Scene} scene */
export async function loadHeadlines(scene) {
  const { view, scope, comparison, signal } = scene;
  const measures = singleMeasures(view);
  if (!measures.length) return { totals: {}, tiles: [], warnings: [] };
  const select = selecting(...measures);
  /** @param {Query} [range] */
  const load = (range) => ask(view.name, { ...scope, ...range, select }, signal);
  const [whole, compared] = await Promise.all([
    load(),
    Promise.all(comparison?.closed.map(bounds).map(load) ?? []),
  ]);
  const [totals, now, before] = [whole, compared[0], compared[1]].map((it) => it?.rows[0] ?? {});
  const tiles = measures.map((measure) =>
    tile(scene, measure, totals[measure.name], [now[measure.name], before[measure.name]]),
  );
  const earlier = (compared[1]?.warnings ?? []).filter((it) => !whole.warnings.includes(it));
  const warnings = [...whole.warnings, ...earlier.map((it) => `In the previous period, ${it}`)];
  return { totals, tiles, warnings };
}

/**
 * How far an estimate may be from the truth.
 * @param {Measure} measure
 */
export function errorMark({ relative_error }) {
  const title = "An estimate, with this relative error";
  return relative_error
    ? h("span", { class: "estimate", title }, `±${percent(relative_error)}`)
    : null;
}

/**
 * @param {Scene} scene
 * @param {Measure} measure
 * @param {unknown} value
 * @param {unknown[]} compared its values in the closed buckets of this period and the previous one
 */
function tile(scene, measure, value, compared) {
  const { series, period, measure: chosen } = scene;
  const name = h("span", { class: "name" }, measureTitle(measure));
  const figure = h(
    "span",
    { class: "figure" },
    h("strong", { title: exact(value) }, measured(measure, value)),
    errorMark(measure),
  );
  if (measure.type !== "BIGINT" && measure.type !== "DOUBLE") {
    return h("div", { class: "tile text" }, name, figure);
  }
  const whole = series.rows.filter(({ time }) => !series.partial.includes(String(time)));
  const href = link({ measure: measure.name });
  return h(
    "a",
    { class: "tile", href, "aria-current": measure === chosen && "true" },
    name,
    figure,
    period.range !== "all" && change(scene, measure, compared),
    sparkline(whole.map((row) => row[measure.name])),
  );
}

/**
 * @param {Scene} scene
 * @param {Measure} measure
 * @param {unknown[]} compared
 */
function change({ period, comparison }, measure, [value, before]) {
  if (comparison?.excuse) return h("span", { class: "change" }, comparison.excuse);
  if (!comparison || !isNumeric(value) || !isNumeric(before))
    return h("span", { class: "change" }, "nothing earlier to compare");
  const [present, past] = comparison.closed.map((span) => spanText(span, period.tz));
  const title = `${measured(measure, value)} in ${present}\n${measured(measure, before)} in ${past}`;
  const versus = `vs previous ${period.range === "custom" ? "period" : period.range}`;
  const ratio = (Number(value) - Number(before)) / Math.abs(Number(before));
  // Two estimates can differ by their error alone.
  const isLevel = !(Math.abs(ratio) >= Math.max(measure.relative_error ?? 0, 0.0005));
  const isGood = ratio > 0 !== hasWord(measure.name, BETTER_WHEN_LOWER);
  const size = Number.isFinite(ratio) ? percent(Math.round(Math.abs(ratio) * 1e3) / 1e3) : "from 0";
  const verdict = isLevel
    ? h("b", {}, "level")
    : h("b", { class: isGood ? "good" : "bad" }, `${ratio > 0 ? "↑" : "↓"} ${size}`);
  return h("span", { class: "change", title }, verdict, ` ${versus}`);
}

/** @param {unknown[]} steps */
function sparkline(steps) {
  const points = steps.flatMap((value, x) => (isNumeric(value) ? [[x, Number(value)]] : []));
  const values = points.map(([, value]) => value);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  /** @param {number} value */
  const y = (value) => (high === low ? 10 : 1 + (18 * (high - value)) / (high - low));
  const line = points.map(([x, value]) => `${x} ${y(value).toFixed(1)}`);
  const viewBox = `0 0 ${Math.max(steps.length - 1, 1)} 20`;
  return h(
    "svg",
    { class: "sparkline", viewBox, preserveAspectRatio: "none", "aria-hidden": "true" },
    line.length > 1 && h("path", { d: `M${line.join("L")}` }),
  );
}
