// "Show events": the single events behind a step or a row, from the stream's log.

import { freshLink } from "../address.js";
import { ApiError, get, runSelect } from "../api.js";
import { h, update } from "../dom.js";
import { counted } from "../format.js";
import { may } from "../identity.js";
import { rowTable } from "../sql/rows.js";
import { sqlEquals, sqlName, sqlValue } from "../sql/text.js";
import { failure } from "../token.js";
import { iconButton, openDialog, placeholder, warningNotices } from "../widgets.js";
import { spanText } from "./dates.js";
import { Definition } from "./definition.js";
import { timeColumn } from "./describe.js";
import { bounds, toClock, utcText } from "./time.js";

const MAX_EVENTS = 100;

/**
 * @typedef {object} Wanted
 * @property {View} view
 * @property {import("./time.js").Span} span
 * @property {string} zone
 * @property {string} [where] a condition on the view's keys
 * @property {Measure} [measure] only the events that its FILTER lets through
 * @property {unknown} [entry] only those with this value, where the measure is a `topk`
 */

/**
 * Nothing, for a token that may not read events.
 * @param {string} subject such as "country Japan"
 * @param {Wanted} wanted
 */
export function eventsButton(subject, wanted) {
  const show = () => showEvents(`Events of ${subject}`, wanted);
  return may("events") && iconButton("events", `Show events of ${subject}`, "Show events", show);
}

/**
 * @param {string} title
 * @param {Wanted} wanted
 */
export async function showEvents(title, wanted) {
  const body = h("div", { class: "stack" }, placeholder("Reading the log"));
  const dialog = openDialog(title, body);
  const reading = new AbortController();
  dialog.classList.add("wide");
  dialog.addEventListener("close", () => reading.abort());
  /** @type {import("../dom.js").Child} */
  let toSql = null;
  try {
    const stream = await get(
      `v1/streams/${encodeURIComponent(wanted.view.stream)}`,
      reading.signal,
    );
    const time = await timeColumn(stream);
    if (!time) return update(body, placeholder("This stream's events have no time to go by."));
    const sql = statement(wanted, time);
    const href = freshLink({ page: "sql", sql });
    toSql = h("p", {}, h("a", { href, onclick: () => dialog.close() }, "Open in SQL"));
    const result = await runSelect(sql, { signal: reading.signal });
    update(body, listing(result, wanted), toSql);
  } catch (error) {
    if (reading.signal.aborted) return;
    if (!(error instanceof ApiError)) throw error;
    update(body, failure(error), toSql);
  }
}

/**
 * @param {Wanted} wanted
 * @param {string} timeName
 */
function statement({ view, span, where, measure, entry }, timeName) {
  const definition = new Definition(view);
  const [time, { from, to }] = [definition.qualifier + sqlName(timeName), bounds(span)];
  const { condition, join } = definition.overColumns(where ?? "");
  const { argument, filter } = measure ? definition.aggregate(measure.name) : {};
  const isEntry = entry !== undefined && argument && sqlEquals(argument, entry);
  const others = [definition.filter, filter, condition, isEntry].filter(Boolean);
  return [
    `SELECT * FROM ${definition.source}${join}`,
    `WHERE ${time} >= ${sqlValue(from)} AND ${time} < ${sqlValue(to)}`,
    ...others.map((other) => `  AND (${other})`),
    `ORDER BY ${time} DESC LIMIT ${MAX_EVENTS}`,
  ].join("\n");
}

/**
 * @param {Selected} result
 * @param {Wanted} wanted
 */
function listing({ columns, rows, warnings }, { span, zone }) {
  const times = columns.filter(({ type }) => type === "TIMESTAMP").map(({ name }) => name);
  /** @param {Row} row */
  const inZone = (row) => ({
    ...row,
    ...Object.fromEntries(times.map((name) => [name, clockText(row[name], zone)])),
  });
  const count =
    rows.length < MAX_EVENTS ? counted(rows.length, "event") : `The latest ${MAX_EVENTS}`;
  return [
    h("p", {}, `${count}, ${spanText(span, zone)} (${zone})`),
    warningNotices(warnings),
    rows.length ? rowTable(columns, rows.map(inZone)) : placeholder("The log holds none of them."),
  ];
}

/**
 * A time in the page's zone, with its fraction of a second as it was.
 * @param {unknown} time
 * @param {string} zone
 */
function clockText(time, zone) {
  const [, second, fraction] = /^(\d{4}-.{14})(.*)Z$/.exec(String(time)) ?? [];
  if (!second) return time === null ? null : String(time);
  const reading = utcText(toClock(Date.parse(`${second}Z`), zone));
  return reading.replace("T", " ").replace("Z", fraction);
}
