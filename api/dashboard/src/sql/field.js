// A field for SQL, with line numbers. A mistake is marked where it is.

import { h, update } from "../dom.js";
import { tabStorage } from "../storage.js";

export class SqlField {
  /** Lies behind the field with the same text, unseen but for the line numbers and the mark. */
  #backdrop = h("div", { class: "backdrop", "aria-hidden": "true" });
  #field;
  #draft;

  /**
   * @param {object} options
   * @param {string} options.label
   * @param {string} options.placeholder
   * @param {string} options.outcome the id of the element that says how it went
   * @param {string} options.draft the name under which the text is kept for the tab
   * @param {() => void} options.submit called on Ctrl + Enter
   */
  constructor({ label, placeholder, outcome, draft, submit }) {
    this.#draft = draft;
    this.#field = h("textarea", {
      "aria-label": label,
      "aria-describedby": outcome,
      placeholder,
      spellcheck: "false",
      autocapitalize: "off",
      oninput: () => this.#edited(),
      onkeydown: (/** @type {KeyboardEvent} */ event) => {
        if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
        event.preventDefault();
        submit();
      },
    });
    this.element = h("div", { class: "editor" }, this.#backdrop, this.#field);
    this.value = tabStorage.get(draft) ?? "";
  }

  get value() {
    return this.#field.value;
  }

  set value(sql) {
    this.#field.value = sql;
    this.#edited();
  }

  focus() {
    this.#field.focus();
  }

  #edited() {
    tabStorage.set(this.#draft, this.value);
    this.mark();
  }

  /** Both count from 1, the column in characters. With no line, nothing is marked. */
  mark(line = 0, column = 1) {
    const lines = this.value.split("\n");
    const wrong = line > 0 ? lines.at(line - 1) : undefined;
    /** @type {import("../dom.js").Child[]} */
    const rows = lines.map((text) => h("div", {}, text));
    this.#field.setAttribute("aria-invalid", String(wrong !== undefined));
    if (wrong === undefined) return update(this.#backdrop, ...rows);

    const before = [...wrong].slice(0, column - 1).join("");
    const word = /^(\w+|.)?/u.exec(wrong.slice(before.length))?.[0] ?? "";
    const after = wrong.slice(before.length + word.length);
    rows[line - 1] = h("div", { class: "wrong" }, before, h("mark", {}, word || " "), after);
    update(this.#backdrop, ...rows);
    const caret = [...lines.slice(0, line - 1), before].join("\n").length;
    this.#field.focus({ preventScroll: true });
    this.#field.setSelectionRange(caret, caret);
    this.#backdrop.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  }
}

/** @param {string} verb such as "runs" */
export function shortcutHint(verb) {
  const keys = [h("kbd", {}, "Ctrl"), " + ", h("kbd", {}, "Enter")];
  return h("span", { class: "muted shortcut" }, keys, ` ${verb}`);
}
