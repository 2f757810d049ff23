// A ranked list, with a bar behind each label.

import { h } from "../dom.js";
import { keyText } from "../format.js";
import { icon, placeholder } from "../widgets.js";

/**
 * @typedef {object} Bar
 * @property {unknown} label
 * @property {unknown} value
 * @property {string} text the value as it is shown
 * @property {string} title
 * @property {string | false} [aside] a share, or an error
 * @property {import("../address.js").Link | string} [href]
 * @property {boolean} [leadsDeeper]
 * @property {import("../dom.js").Child} [action] a button beside the row
 */

/** @param {Bar[]} items */
export function bars(items) {
  if (!items.length) return placeholder("Nothing in this range");
  const sizes = items.map(({ value }) => Math.abs(Number(value ?? 0)));
  const largest = Math.max(...sizes) || 1;
  return h(
    "ol",
    { class: "bars" },
    items.map(({ label, text, title, aside, href, leadsDeeper, action }, place) =>
      h(
        "li",
        {},
        h(
          href ? "a" : "div",
          { href },
          h(
            "span",
            {
              class: "label",
              title: keyText(label),
              style: `--size: ${(100 * sizes[place]) / largest}%`,
            },
            h("bdi", { class: (label === null || label === "") && "muted" }, keyText(label)),
            leadsDeeper && icon("chevron"),
          ),
          h("span", { class: "value", title }, text),
          aside && h("span", { class: "aside" }, aside),
        ),
        action,
      ),
    ),
  );
}
