// The chart of a statement's result: lines if its rows are named by a time, and else bars.

import { go, link } from "../address.js";
import { h, update } from "../dom.js";
import { bars } from "../explore/bars.js";
import { Chart, legendItem } from "../explore/chart.js";
import { errorMark } from "../explore/headlines.js";
import { cellText, exact, measured } from "../format.js";
import { select } from "../widgets.js";
import { isNumberColumn } from "./rows.js";

const [MAX_BARS, MAX_LINES, MAX_ROWS] = [50, 5, 50_000];

export class Picture {
  #header = h("header");
  #chart = new Chart();
  #bars = h("div");
  #note = h("p", { class: "caption" });
  element = h(
    "section",
    { class: "card timeline picture", hidden: true },
    this.#header,
    this.#chart.element,
    this.#bars,
    this.#note,
  );

  /**
   * @param {Selected} result
   * @param {string | null} wanted the column to chart
   */
  draw({ columns, rows, approximate }, wanted) {
    const labels = rows.length > 1 && rows.length <= MAX_ROWS ? labelsOf(columns, rows) : columns;
    const numbers = columns.slice(labels.length).filter(isNumberColumn);
    this.element.hidden = !numbers.length;
    if (!numbers.length) return;
    const column = numbers.find(({ name }) => name === wanted) ?? numbers[0];
    const measure = { ...column, relative_error: approximate[column.name]?.relative_error ?? null };
    const time = labels.find(({ type }) => type === "DATE" || type.startsWith("TIMESTAMP"));
    const isOverTime = time && rows.every((row) => !Number.isNaN(instantOf(row[time.name])));
    [this.#chart.element.hidden, this.#bars.hidden] = [!isOverTime, !!isOverTime];
    const { legend, note } = isOverTime
      ? this.#drawLines(rows, time, labels, measure)
      : this.#drawBars(rows, labels, measure);
    /** @type {[string, string][]} */
    const choices = numbers.map(({ name }) => [name, name]);
    update(
      this.#header,
      h("h2", {}, column.name, errorMark(measure)),
      h("ul", { class: "legend" }, legend),
      numbers.length > 1 &&
        select("Column to chart", choices, column.name, (chart) => go(link({ chart }))),
    );
    update(this.#note, note);
  }

  /**
   * @param {Row[]} rows
   * @param {Column[]} labels
   * @param {Measure} measure
   */
  #drawBars(rows, labels, measure) {
    const items = rows.slice(0, MAX_BARS).map((row) => {
      const value = row[measure.name];
      const label = labelOf(row, labels);
      return { label, value, text: measured(measure, value), title: exact(value) };
    });
    update(this.#bars, bars(items));
    const note =
      rows.length > MAX_BARS ? `The first ${MAX_BARS} of ${exact(rows.length)} rows` : null;
    return { legend: [], note };
  }

  /**
   * @param {Row[]} rows
   * @param {Column} time
   * @param {Column[]} labels
   * @param {Measure} measure
   */
  #drawLines(rows, time, labels, measure) {
    const keys = labels.filter((column) => column !== time);
    /** @type {Map<string, { label: string; size: number; values: Map<number, unknown> }>} */
    const series = new Map();
    /** @type {Map<number, string>} */
    const written = new Map();
    for (const row of rows) {
      const [id, instant] = [identify(row, keys), instantOf(row[time.name])];
      const label = labelOf(row, keys) || measure.name;
      const line = series.get(id) ?? { label, size: 0, values: new Map() };
      line.size += Math.abs(Number(row[measure.name]));
      line.values.set(instant, row[measure.name]);
      series.set(id, line);
      written.set(instant, String(row[time.name]));
    }
    const { times, stepMs } = withGaps([...written.keys()].sort((left, right) => left - right));
    const lines = [...series.values()]
      .sort((left, right) => right.size - left.size)
      .slice(0, MAX_LINES)
      .map(({ label, values }, place) => ({
        label,
        colour: `line-${place}`,
        values: times.map((instant) => values.get(instant)),
      }));
    const describe = (/** @type {number} */ place) => written.get(times[place]) ?? "No row";
    this.#chart.draw({ times, describe, lines, measure, zone: "UTC", stepSeconds: stepMs / 1e3 });
    const notes = [
      series.size > MAX_LINES && `The ${MAX_LINES} largest of ${exact(series.size)} lines.`,
      time.type === "TIMESTAMP" && "Times are in UTC.",
    ];
    const note = notes.filter(Boolean).join(" ") || null;
    return { legend: keys.length ? lines.map(legendItem) : [], note };
  }
}

/**
 * The leading columns that name a row. Numbers are among them only where the rows would be alike
 * without them, as `status` is in `day, status, hits`.
 * @param {Column[]} columns
 * @param {Row[]} rows
 */
function labelsOf(columns, rows) {
  for (let count = 1; count < columns.length; count++) {
    if (!isNumberColumn(columns[count])) continue;
    const labels = columns.slice(0, count);
    if (new Set(rows.map((row) => identify(row, labels))).size === rows.length) return labels;
  }
  return columns;
}

/**
 * @param {Row} row
 * @param {Column[]} columns
 */
function identify(row, columns) {
  return JSON.stringify(columns.map(({ name }) => (row[name] === null ? null : String(row[name]))));
}

/**
 * @param {Row} row
 * @param {Column[]} columns
 */
function labelOf(row, columns) {
  return columns.map(({ name }) => cellText(row[name])).join(" · ");
}

/**
 * A time with no zone is placed as if in UTC, so that the axis reads as it does.
 * @param {unknown} time
 */
function instantOf(time) {
  return Date.parse(/T[\d:.]+$/.test(String(time)) ? `${time}Z` : String(time));
}

/**
 * Adds a time in each gap between steps, where a line would otherwise suggest values.
 * @param {number[]} instants in order
 */
function withGaps(instants) {
  const distances = instants.slice(1).map((instant, place) => instant - instants[place]);
  const stepMs = distances.reduce((least, it) => Math.min(least, it), distances[0] ?? 60_000);
  const times = instants.flatMap((instant, place) =>
    distances[place] > 1.5 * stepMs ? [instant, instant + stepMs] : [instant],
  );
  return { times, stepMs };
}
