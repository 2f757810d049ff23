// The SQL page: a statement that reads, and its result as a chart and a table. The statement is in
// the address, and runs when that changes or the reader asks, never with the live updates.

import { address, go, link } from "../address.js";
import { ApiError, runSelect } from "../api.js";
import { h, update } from "../dom.js";
import { queryExample } from "../examples.js";
import { shownView } from "../explore/page.js";
import { statementExport } from "../export.js";
import { counted, duration, exact } from "../format.js";
import { failure } from "../token.js";
import { card, notice, pageTitle, placeholder, table, warningNotices } from "../widgets.js";
import { shortcutHint, SqlField } from "./field.js";
import { Picture } from "./picture.js";
import { rowTable } from "./rows.js";
import { sqlName } from "./text.js";

const MAX_ROWS = 1_000;
/** A longer statement stays out of the address, which servers and proxies limit. */
const MAX_LINKED_BYTES = 7_000;

/** @implements {Page} */
export class SqlPage {
  #field = new SqlField({
    label: "Query",
    placeholder: "SELECT ...",
    outcome: "query-outcome",
    draft: "cougar-query",
    submit: () => this.#submit(),
  });
  #stop = h("button", { hidden: true, onclick: () => this.#cancel() }, "Stop");
  #outcome = h("div", { id: "query-outcome", class: "stack" });
  #catalog = h("div");
  #picture = new Picture();
  #table = h("div", { class: "stack" });
  element = h(
    "div",
    { class: "stack" },
    pageTitle("SQL", "Ask views, streams and tables. Nothing here changes them"),
    h(
      "section",
      { class: "card query" },
      this.#field.element,
      h(
        "div",
        { class: "under-editor" },
        this.#outcome,
        h(
          "div",
          { class: "controls" },
          h("button", { class: "primary", onclick: () => this.#submit() }, "Run"),
          this.#stop,
          h("button", { class: "example", onclick: () => this.#tryExample() }, "Try an example"),
          shortcutHint("runs"),
        ),
      ),
      h("details", {}, h("summary", {}, "The views and their columns"), this.#catalog),
    ),
    this.#picture.element,
    this.#table,
  );

  #example = "";
  /** The address's statement and charted column, as last acted on. */
  #linked = { sql: "", chart: /** @type {string | null} */ (null) };
  /** @type {Selected | undefined} */
  #result;
  #running = new AbortController();

  /** @param {View[]} views */
  async refresh(views) {
    this.#example = queryExample(shownView(views));
    update(this.#catalog, catalog(views));
    const last = this.#linked;
    const [sql, chart] = [address().get("sql") ?? "", address().get("chart")];
    this.#linked = { sql, chart };
    if (sql === last.sql) {
      if (this.#result && chart !== last.chart) this.#picture.draw(this.#result, chart);
    } else if (sql) {
      this.#field.value = sql;
      void this.#run();
    } else {
      this.#clear();
    }
  }

  #tryExample() {
    this.#field.focus();
    this.#field.value = this.#example;
    this.#submit();
  }

  #submit() {
    const sql = this.#field.value;
    if (!sql.trim()) return this.#field.focus();
    this.#linked.sql = encodeURIComponent(sql).length <= MAX_LINKED_BYTES ? sql : "";
    go(link({ sql: this.#linked.sql || null }));
    void this.#run();
  }

  #cancel() {
    this.#clear();
    update(this.#outcome, notice("info", "Stopped."));
  }

  #clear() {
    this.#running.abort();
    this.#result = undefined;
    this.#stop.hidden = this.#picture.element.hidden = true;
    this.#field.mark();
    update(this.#outcome);
    update(this.#table);
  }

  async #run() {
    this.#clear();
    const [sql, began] = [this.#field.value, performance.now()];
    const { signal } = (this.#running = new AbortController());
    this.#stop.hidden = false;
    update(this.#table, placeholder("Running"));
    try {
      // The reader can stop it, so it may take as long as the node allows.
      const result = (this.#result = await runSelect(sql, { signal, timeoutMs: null }));
      update(this.#outcome, warningNotices(result.warnings));
      update(this.#table, resultCard(sql, result, (performance.now() - began) / 1e3));
      this.#picture.draw(result, address().get("chart"));
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof ApiError)) throw error;
      update(this.#table);
      update(this.#outcome, failure(error));
      if (this.#field.value === sql) this.#field.mark(error.line, error.column);
    }
    this.#stop.hidden = true;
  }
}

/**
 * @param {string} sql
 * @param {Selected} result
 * @param {number} seconds
 */
function resultCard(sql, { columns, rows, approximate }, seconds) {
  const cut = rows.length > MAX_ROWS ? `; the first ${exact(MAX_ROWS)} are shown` : "";
  const caption = `${counted(rows.length, "row")} in ${duration(seconds)}${cut}`;
  return card(
    { title: "Result", extras: [h("span", { class: "caption" }, caption), statementExport(sql)] },
    rowTable(columns, rows.slice(0, MAX_ROWS), approximate),
  );
}

/** @param {View[]} views */
function catalog(views) {
  if (!views.length) return placeholder("This node has no views yet.");
  /** @param {Column[]} columns */
  const names = (columns) => columns.map(({ name }) => sqlName(name));
  return table(
    ["View", "Keys", "Measures, for MEASURE(...)"],
    views.map(({ name, keys, measures }) =>
      [[sqlName(name)], ["time", ...names(keys)], names(measures)].map((list) =>
        h("code", {}, list.join(", ")),
      ),
    ),
  );
}
