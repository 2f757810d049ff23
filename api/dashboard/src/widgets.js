// Small parts that several pages use.

import { h } from "./dom.js";

/** @import {Child} from "./dom.js" */

const ICONS = {
  chevron: "M6 3.5 10.5 8 6 12.5",
  close: "M4 4l8 8M12 4l-8 8",
  download: "M8 2v8M4.5 7 8 10.5 11.5 7M3 13.5h10",
  events: "M3 4h10M3 8h10M3 12h6",
  key: "M9 7l5-5M12 4l2 2M9.5 10a3.5 3.5 0 1 1-7 0 3.5 3.5 0 0 1 7 0",
  theme: "M13.5 9.5a5.7 5.7 0 1 1-7-7 5 5 0 0 0 7 7z",
};

/** @param {keyof typeof ICONS} name */
export function icon(name) {
  const attributes = { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" };
  return h("svg", attributes, h("path", { d: ICONS[name] }));
}

/**
 * @param {keyof typeof ICONS} name
 * @param {string} label tells it from others like it, for a screen reader
 * @param {string} title
 * @param {() => unknown} onclick
 */
export function iconButton(name, label, title, onclick) {
  return h("button", { class: "quiet", "aria-label": label, title, onclick }, icon(name));
}

/**
 * @param {string} label
 * @param {[value: string, text: string][]} options
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export function select(label, options, chosen, choose) {
  /** @param {{ target: HTMLSelectElement }} event */
  const onchange = (event) => choose(event.target.value);
  return h(
    "select",
    { "aria-label": label, title: label, onchange },
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
}

/**
 * @param {"info" | "warning" | "error"} kind
 * @param {Child[]} content
 */
export function notice(kind, ...content) {
  return h(
    "div",
    { class: `notice ${kind}`, role: kind === "error" ? "alert" : "status" },
    ...content,
  );
}

/** @param {string[]} warnings */
export function warningNotices(warnings) {
  return [...new Set(warnings)].map((warning) => notice("warning", warning));
}

/**
 * @param {string} title
 * @param {Child} subtitle
 */
export function pageTitle(title, subtitle) {
  return h("div", { class: "title" }, h("h1", {}, title), h("p", {}, subtitle));
}

/** @param {Child[]} content */
export function placeholder(...content) {
  return h("div", { class: "placeholder" }, ...content);
}

/**
 * A command, with a button that copies it.
 * @param {string} text
 */
export function command(text) {
  /** @param {{ target: HTMLElement }} event */
  const onclick = async ({ target }) => {
    try {
      await navigator.clipboard.writeText(text);
      target.textContent = "Copied";
    } catch {
      // Plain HTTP beyond localhost has no clipboard.
      getSelection()?.selectAllChildren(/** @type {Node} */ (target.previousSibling));
      target.textContent = "Selected";
    }
  };
  return h("div", { class: "command" }, h("pre", {}, text), h("button", { onclick }, "Copy"));
}

/**
 * One word of a shell command.
 * @param {string} text
 */
export function shellWord(text) {
  if (/^[\w@%+=:,./-]+$/.test(text)) return text;
  // SQL is full of single quotes, which read better inside double ones where those are safe.
  return /^[^"$`\\!]*$/.test(text) ? `"${text}"` : `'${text.replaceAll("'", "'\\''")}'`;
}

/**
 * Shows a modal dialog, which is gone once it is closed.
 * @param {string} title
 * @param {Child[]} content
 */
export function openDialog(title, ...content) {
  const close = { class: "quiet", "aria-label": "Close", onclick: () => dialog.close() };
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    h("header", {}, h("h2", {}, title), h("button", close, icon("close"))),
    ...content,
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * @param {(string | { text: string; isNumber: boolean })[]} headers "#Late" is over numbers
 * @param {Child[][]} rows
 * @param {"records" | "data"} [kind] on a phone, records wrap under their labels and data scrolls
 */
export function table(headers, rows, kind = "records") {
  const columns = headers.map((header) =>
    typeof header === "string"
      ? { text: header.replace(/^#/, ""), isNumber: header.startsWith("#") }
      : header,
  );
  const head = columns.map(({ text, isNumber }) => h("th", { class: isNumber && "number" }, text));
  /**
   * @param {Child} content
   * @param {number} place
   */
  const cell = (content, place) => {
    const { text, isNumber } = columns[place];
    return h(
      "td",
      { class: isNumber && "number", "data-label": kind === "records" && text },
      content,
    );
  };
  const body = rows.map((row) => h("tr", {}, row.map(cell)));
  const whole = h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
  return h("div", { class: `scroll ${kind}` }, whole);
}

/**
 * @param {string | Node | { title: string; extras: Child }} heading extras stand beside the title
 * @param {Child[]} content
 */
export function card(heading, ...content) {
  const isPlain = typeof heading === "string" || heading instanceof Node;
  const { title, extras } = isPlain ? { title: heading, extras: null } : heading;
  return h("section", { class: "card" }, h("header", {}, h("h2", {}, title), extras), ...content);
}
