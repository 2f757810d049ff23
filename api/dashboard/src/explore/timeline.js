// The chart's panel: the chosen measure over time, beside the previous period or split by a key.

import { go, link } from "../address.js";
import { ask } from "../api.js";
import { h, update } from "../dom.js";
import { keyText, measureTitle } from "../format.js";
import { select } from "../widgets.js";
import { Chart } from "./chart.js";
import { exportButton } from "./export.js";
import { sqlAnd, sqlEquals, sqlName } from "./filters.js";
import { errorMark } from "./headlines.js";
import { ranking } from "./scene.js";

/** @import {Scene} from "./scene.js" */
/** @import {Line} from "./chart.js" */

const MOST_LINES = 5;

export class Timeline {
  #header = h("header");
  #chart = new Chart();
  element = h("section", { class: "card timeline" }, this.#header, this.#chart.element);

  /** @param {Scene} scene */
  async refresh(scene) {
    const { view, measure, period, series, address } = scene;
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
        (key !== undefined || lines.length > 1) &&
          lines.map(({ label, colour, isPast }) =>
            h(
              "li",
              { class: isPast && "past", style: `--colour: var(--${colour})` },
              h("bdi", {}, label),
            ),
          ),
        series.partial.length > 0 && h("li", { class: "open" }, "Incomplete step"),
      ),
      splits.length > 0 &&
        select("Split by", [["", "No split"], ...splits], key ?? "", (value) =>
          go(link({ split: value || null })),
        ),
      exportButton(`${title} over time`, view.name, query),
    );
    const times = series.rows.map(({ time }) => String(time));
    this.#chart.draw({
      times,
      end: series.to,
      partial: new Set(series.partial),
      lines,
      measure,
      period,
    });
  }
}

/**
 * @param {Scene} scene
 * @param {Measure} measure
 */
async function compared({ view, series, seriesQuery, scopeBefore, period, signal }, { name }) {
  const query = { ...seriesQuery, select: name };
  /** @type {Line[]} */
  const lines = [
    { label: "This period", colour: "line-0", values: series.rows.map((row) => row[name]) },
  ];
  if (scopeBefore && period.seconds % period.step.seconds === 0) {
    const { rows } = await ask(view.name, { ...query, ...scopeBefore }, signal);
    const values = series.rows.map((_, place) => rows[place]?.[name]);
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
  const top = await ask(view.name, { ...scope, by, ...ranking(measure, MOST_LINES) }, signal);
  const leaders = top.rows.map((row) => row[key]);
  const isLeader = leaders.map((value) => sqlEquals(key, value)).join(" OR ") || "false";
  const where = sqlAnd([scope.where?.toString(), isLeader]);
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
