// Writes and applies SQL. What has been applied leaves the editor, so that it never runs twice.

import { address, freshLink, go } from "../address.js";
import { h } from "../dom.js";
import { may } from "../identity.js";
import { shortcutHint, SqlField } from "../sql/field.js";
import { terminated, tokenize } from "../sql/tokens.js";
import { tabStorage } from "../storage.js";
import { card } from "../widgets.js";
import { Applier } from "./apply.js";

/** @import {Definitions} from "./apply.js" */

/** Kept with the draft: the definitions that Edit put in it, as they were then. */
const BASED_ON = "cougar-sql-based-on";

class Editor {
  example = "";
  #field = new SqlField({
    label: "SQL",
    placeholder: "CREATE VIEW ...",
    outcome: "sql-outcome",
    draft: "cougar-sql",
    submit: () => this.#apply(),
  });
  #button = h("button", { class: "primary", onclick: () => this.#apply() }, "Apply");
  #applier = new Applier(this.#button);
  #wantsFocus = false;
  element = card(
    { title: "SQL", extras: h("span", { class: "caption" }, "The statements apply all or none") },
    this.#field.element,
    h(
      "div",
      { class: "under-editor" },
      Object.assign(this.#applier.element, { id: "sql-outcome" }),
      h(
        "div",
        { class: "controls" },
        this.#button,
        h("button", { onclick: () => this.add(this.example) }, "Insert an example"),
        shortcutHint("applies"),
      ),
    ),
  );

  /**
   * Puts `sql` after whatever is written already, unless it is there.
   * @param {string} sql
   * @param {Definitions} [basedOn]
   */
  add(sql, basedOn = {}) {
    // An earlier copy of the same definition is still in the draft, and still has to be checked.
    tabStorage.set(BASED_ON, JSON.stringify({ ...basedOn, ...this.#basedOn() }));
    const written = terminated(this.#field.value.trim());
    if (!written.includes(sql)) this.#field.value = [written, sql].filter(Boolean).join("\n\n");
    this.#wantsFocus = true;
    this.takeFocus();
  }

  /** After `add`, once the editor is on the page. */
  takeFocus() {
    if (!this.#wantsFocus || !this.element.isConnected) return;
    this.#wantsFocus = false;
    this.#field.focus();
  }

  /**
   * Only those that the draft still replaces.
   * @returns {Definitions}
   */
  #basedOn() {
    const tokens = tokenize(this.#field.value);
    const replaced = tokens.flatMap(({ word }, place) =>
      word === "replace" ? [`${tokens[place + 1]?.word} ${tokens[place + 2]?.name}`] : [],
    );
    const kept = Object.entries(JSON.parse(tabStorage.get(BASED_ON) ?? "{}"));
    return Object.fromEntries(kept.filter(([name]) => replaced.includes(name)));
  }

  #apply() {
    const sql = this.#field.value;
    if (!sql.trim()) return this.#field.focus();
    this.#field.mark();
    return this.#applier.apply({
      sql,
      basedOn: this.#basedOn(),
      applied: () => {
        // More may have been written during a long backfill.
        this.#field.value = this.#field.value.replace(sql.trim(), "").replace(/^[\s;]+/, "");
        tabStorage.set(BASED_ON, JSON.stringify(this.#basedOn()));
      },
      refused: ({ line, column }) => this.#field.value === sql && this.#field.mark(line, column),
    });
  }
}

export const editor = new Editor();

/**
 * Opens the console with `sql` in its editor.
 * @param {string} sql
 * @param {Definitions} [basedOn]
 */
function edit(sql, basedOn) {
  editor.add(sql, basedOn);
  if (address().get("page") !== "console") go(freshLink({ page: "console" }));
}

/**
 * Only for `admin`: other roles get definitions with their addresses cut short.
 * @param {"view" | "rule" | "alert"} kind
 * @param {{ name: string; sql: string }} object
 */
export function editButton(kind, { name, sql }) {
  const onclick = () => {
    const replacement = sql.replace(/^CREATE (OR REPLACE )?/i, "CREATE OR REPLACE ");
    edit(terminated(replacement), { [`${kind} ${name}`]: sql });
  };
  return may("admin") && h("button", { "aria-label": `Edit ${name}`, onclick }, "Edit");
}

/**
 * A card that offers a first definition.
 * @param {string} title
 * @param {string} explanation
 * @param {string} sql
 */
export function invitation(title, explanation, sql) {
  return card(
    title,
    h("p", { class: "muted" }, explanation),
    h("pre", {}, sql),
    h("button", { class: "button primary", onclick: () => edit(sql) }, "Try it in the console"),
  );
}
