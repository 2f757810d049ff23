// Writes and applies SQL. A mistake is marked where it is.

import { ADDRESS_CHANGED, address, freshLink, go } from "../address.js";
import { ApiError, request } from "../api.js";
import { h, update } from "../dom.js";
import { needsRole } from "../token.js";
import { notice } from "../widgets.js";

const DRAFT = "cougar-sql";
const EXAMPLE = `CREATE STREAM access WITH (format = 'access');

CREATE VIEW requests AS
SELECT path_prefix(path, 2) AS section, status,
       count(*) AS hits, approx_count_distinct(client) AS visitors, sum(bytes) AS bytes
FROM access GROUP BY section, status;`;

class Editor {
  /** Lies behind the field with the same text, unseen but for the line numbers and the mark. */
  #backdrop = h("div", { class: "backdrop", "aria-hidden": "true" });
  #field = h("textarea", {
    "aria-label": "SQL",
    "aria-describedby": "sql-outcome",
    placeholder: "CREATE VIEW ...",
    spellcheck: "false",
    autocapitalize: "off",
    oninput: () => this.#edited(),
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.#button.click();
    },
  });
  #button = h("button", { class: "primary", onclick: () => this.#apply() }, "Apply");
  #outcome = h("div", { id: "sql-outcome", class: "stack" });
  element = h(
    "section",
    { class: "card" },
    h(
      "header",
      {},
      h("h2", {}, "SQL"),
      h("span", { class: "caption" }, "The statements apply all or none"),
    ),
    h("div", { class: "editor" }, this.#backdrop, this.#field),
    this.#outcome,
    h(
      "div",
      { class: "controls" },
      this.#button,
      h("button", { onclick: () => this.add(EXAMPLE) }, "Insert an example"),
      h("span", { class: "muted" }, h("kbd", {}, "Ctrl"), " + ", h("kbd", {}, "Enter"), " applies"),
    ),
  );

  constructor() {
    this.#field.value = sessionStorage.getItem(DRAFT) ?? "";
    this.#mark();
  }

  /**
   * Puts `sql` after whatever is written already.
   * @param {string} sql
   */
  add(sql) {
    this.#field.value = [this.#field.value.trim(), sql].filter(Boolean).join("\n\n");
    this.#edited();
    this.#field.focus();
  }

  #edited() {
    sessionStorage.setItem(DRAFT, this.#field.value);
    this.#mark();
  }

  async #apply() {
    const body = this.#field.value;
    if (!body.trim()) return this.#field.focus();
    /** @type {(path: string) => Promise<{ results: string[], losses: string[] }>} */
    const send = async (path) => (await request(path, { method: "POST", body })).json();
    this.#button.disabled = true;
    try {
      const { losses } = await send("v1/sql?dry_run=true");
      const question = "This cannot be brought back. Apply these statements?";
      if (losses.length > 0 && !confirm([...losses, question].join("\n\n"))) return;
      update(this.#outcome, notice("info", "Applying. A new view is filled from the log first."));
      const { results } = await send("v1/sql");
      update(this.#outcome, notice("info", h("pre", { class: "good" }, results.join("\n"))));
      this.#mark();
      dispatchEvent(new Event(ADDRESS_CHANGED));
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      const isDenied = error.status === 401 || error.status === 403;
      update(
        this.#outcome,
        isDenied ? needsRole(error.message) : notice("error", h("pre", {}, error.message)),
      );
      if (this.#field.value === body) this.#mark(error.line, error.column);
    } finally {
      this.#button.disabled = false;
    }
  }

  /** Both count from 1, the column in characters. With no line, nothing is marked. */
  #mark(line = 0, column = 1) {
    const lines = this.#field.value.split("\n");
    this.#field.setAttribute("aria-invalid", String(line > 0));
    update(
      this.#backdrop,
      lines.map((text, place) => {
        if (place + 1 !== line) return h("div", {}, text);
        const before = [...text].slice(0, column - 1).join("");
        const word = /^(\w+|.)?/u.exec(text.slice(before.length))?.[0] ?? "";
        const caret = [...lines.slice(0, place), before].join("\n").length;
        this.#field.focus();
        this.#field.setSelectionRange(caret, caret);
        return h(
          "div",
          { class: "wrong" },
          before,
          h("mark", {}, word || " "),
          text.slice(before.length + word.length),
        );
      }),
    );
  }
}

export const editor = new Editor();

/**
 * Opens the console with `sql` in its editor.
 * @param {string} sql
 */
export function edit(sql) {
  editor.add(sql);
  if (address().get("page") !== "console") go(freshLink({ page: "console" }));
}

/** @param {View | Rule} object */
export function editButton({ name, sql }) {
  const replacement = sql
    .replace(/^CREATE (OR REPLACE )?/i, "CREATE OR REPLACE ")
    .replace(/;?\s*$/, ";");
  return h("button", { "aria-label": `Edit ${name}`, onclick: () => edit(replacement) }, "Edit");
}
