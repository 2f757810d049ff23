// The chart's panel: the chosen measure over time, beside the previous period or split by a key.

import { go, link } from "../address.js";
import { ApiError, ask, refusal } from "../api.js";
import { now } from "../clock.js";
import { h, update } from "../dom.js";
import { queryExport } from "../export.js";
import { keyText, measureTitle } from "../format.js";
import { may } from "../identity.js";
import { sqlAnd, sqlEquals, sqlName } from "../sql/text.js";
import { select } from "../widgets.js";
import { Chart, legendItem } from "./chart.js";
import { stepText } from "./dates.js";
import { showEvents } from "./events.js";
import { errorMark } from "./headlines.js";
import { ranking } from "./scene.js";
import { bounds, isInWholeBuckets } from "./time.js";

/** @import {Scene} from "./scene.js" */
/** @import {Line} from "./chart.js" */

const MAX_LINES = 5;

export class Timeline {
  #header = h("header");
  #chart = new Chart();
  element = h("section", { class: "card timeline" }, this.#header, this.#chart.element);

  /** @param {Scene} scene */
  async refresh(scene) {
    const { view, measure, series, address } = scene;
    this.element.hidden = !measure;
    if (!measure) return;
    const key = view.keys.find(({ name }) => name === address.get("split"))?.name;
    const { lines, query } = await (key ? split(scene, measure, key) : compared(scene, measure));
    const title = measureTitle(measure);
    /** @type {[string, string][]} */
    const splits = view.keys.map(({ name }) => [name, `Split by ${name}`]);
    update(
      this.#header,
      h("h2", {}, title, errorMark(measure)),
      h(
        "ul",
        { class: "legend" },
        (key !== undefined || lines.length > 1) && lines.map(legendItem),
        series.partial.length > 0 && h("li", { class: "open" }, "Incomplete step"),
      ),
      splits.length > 0 &&
        select("Split by", [["", "No split"], ...splits], key ?? "", (value) =>
          go(link({ split: value || null }), "split"),
        ),
      queryExport(`${title} over time`, view.name, query),
    );
    this.#chart.draw(drawing(scene, measure, lines));
  }
}

/** @param {Answer} answer */
function startsOf({ rows }) {
  return rows.map(({ time }) => Date.parse(String(time)));
}

/**
 * @param {Scene} scene
 * @param {Measure} measure
 * @param {Line[]} lines
 * @returns {import("./chart.js").Drawing}
 */
function drawing({ view, period, series, span, scope }, measure, lines) {
  const [times, written] = [startsOf(series), series.rows.map(({ time }) => String(time))];
  const [partial, present] = [new Set(series.partial), now()];
  const whole = span ?? { from: times[0], to: present };
  /** @param {number} place */
  const describe = (place) => stepText(written[place], period.step.seconds);
  /** @type {(first: number, last: number) => void} */
  const zoom = (first, last) => {
    // The steps at either end may reach outside the range.
    const from = times[first] < whole.from ? series.from : written[first];
    go(link({ from, to: written[last + 1] ?? bounds(whole).to, range: null, step: null }));
  };
  /** @param {number} place */
  const list = (place) => {
    const span = { from: Math.max(times[place], whole.from), to: times[place + 1] ?? whole.to };
    const wanted = { view, span, zone: period.tz, where: scope.where, measure };
    void showEvents(`Events of ${describe(place)}`, wanted);
  };
  /** A step that is yet to come has no value, though `fill` gives it 0. @param {Line} line */
  const withoutFuture = (line) => ({
    ...line,
    values: line.values.map((value, at) =>
      line.isPast || value || times[at] <= present ? value : null,
    ),
  });
  const canZoom = period.step.seconds > view.bucket_seconds;
  return {
    times,
    describe,
    lines: lines.map(withoutFuture),
    measure,
    zone: period.tz,
    stepSeconds: period.step.seconds,
    isPartial: (place) => partial.has(written[place]),
    zoom,
    actions: [
      ...(may("events") ? [{ text: "Show events", act: list }] : []),
      ...(canZoom ? [{ text: "Zoom in", act: (/** @type {number} */ at) => zoom(at, at) }] : []),
    ],
  };
}

/**
 * The previous period is drawn only if its steps line up with this one's.
 * @param {Scene} scene
 * @param {Measure} measure
 */
async function compared({ view, series, seriesQuery, comparison, signal }, { name }) {
  const query = { ...seriesQuery, select: name };
  /** @type {Line[]} */
  const lines = [
    { label: "This period", colour: "line-0", values: series.rows.map((row) => row[name]) },
  ];
  if (!comparison) return { lines, query };
  // A zone that suits the buckets in summer may be refused in winter.
  const past = await ask(view.name, { ...query, ...bounds(comparison.previous) }, signal).catch(
    refusal,
  );
  if (past instanceof ApiError) return { lines, query };
  const starts = startsOf(past);
  const byStart = new Map(
    starts.map((from, place) => {
      const step = {
        from: Math.max(from, comparison.previous.from),
        to: starts[place + 1] ?? comparison.previous.to,
      };
      // A wide bucket counts whole in the step where it starts, which would draw a spike.
      return [from, isInWholeBuckets(view, step) ? past.rows[place][name] : undefined];
    }),
  );
  const matches = startsOf(series).map(comparison.earlier);
  const linesUp = matches.every((start) => byStart.has(start) || start >= comparison.previous.to);
  const values = matches.map((start) => byStart.get(start));
  if (linesUp && values.some((value) => value !== undefined)) {
    lines.push({ label: "Previous period", colour: "past", isPast: true, values });
  }
  return { lines, query };
}

/**
 * @param {Scene} scene
 * @param {Measure} measure
 * @param {string} key
 */
async function split({ view, series, seriesQuery, scope, signal }, measure, key) {
  const by = sqlName(key);
  const top = await ask(view.name, { ...scope, by, ...ranking(measure, MAX_LINES) }, signal);
  const leaders = top.rows.map((row) => row[key]);
  const isLeader = leaders.map((value) => sqlEquals(by, value)).join(" OR ") || "false";
  const where = sqlAnd([scope.where, isLeader]);
  const query = { ...seriesQuery, by, where, select: measure.name };
  const { rows } = await ask(view.name, { ...query, from: scope.from, to: scope.to }, signal);
  /** @type {Line[]} */
  const lines = leaders.map((leader, place) => {
    const own = new Map(
      rows.filter((row) => row[key] === leader).map((row) => [row.time, row[measure.name]]),
    );
    const values = series.rows.map(({ time }) => own.get(time));
    return { label: keyText(leader), colour: `line-${place}`, values };
  });
  return { lines, query };
}
