// The form that sets a rule's parameters.

import { h, update } from "../dom.js";
import { may } from "../identity.js";
import { sqlName, sqlValue } from "../sql/text.js";
import { card, notice } from "../widgets.js";
import { Applier } from "./apply.js";

/** What a field of each type may hold. Only these go into a statement without quotes. */
const NUMBERS = new Map([
  ["BIGINT", { pattern: "-?\\d+", title: "A whole number" }],
  ["DOUBLE", { pattern: "-?(\\d+\\.?\\d*|\\.\\d+)([eE][+\\-]?\\d+)?", title: "A number" }],
]);

export class Parameters {
  #heading = h("span");
  #fields = h("div", { class: "fields" });
  #button = h("button", { class: "primary" }, "Set");
  #applier = new Applier(this.#button);
  #form = h("form", { class: "parameters" }, this.#fields, this.#button);
  element = card(this.#heading, this.#form, this.#applier.element);
  /** @type {Rule | undefined} */
  #rule;

  constructor() {
    this.element.hidden = true;
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      this.#submit();
    };
  }

  /**
   * A field follows the node's value until the reader writes in it.
   * @param {Rule | undefined} rule
   */
  show(rule) {
    if (shapeOf(rule) !== shapeOf(this.#rule)) {
      this.#fields.replaceChildren();
      update(this.#applier.element);
    }
    this.#rule = rule;
    this.element.hidden = !rule?.parameters?.length;
    this.#button.hidden = !may("admin");
    update(this.#heading, `Parameters of ${rule?.name}`);
    update(this.#fields, rule?.parameters?.map(field));
  }

  /** Sends only what was changed here, so as not to undo another person's change to the rest. */
  #submit() {
    if (!this.#rule) return;
    const inputs = this.#fields.querySelectorAll("input");
    const settings = (this.#rule.parameters ?? []).flatMap(({ name, type }, place) => {
      const { value, defaultValue, checked, defaultChecked } = inputs[place];
      if (type === "BOOLEAN")
        return checked === defaultChecked ? [] : [`${sqlName(name)} = ${checked}`];
      if (value === withoutLineBreaks(defaultValue)) return [];
      return [`${sqlName(name)} = ${NUMBERS.has(type) ? value : sqlValue(value)}`];
    });
    if (!settings.length)
      return update(this.#applier.element, notice("info", "Nothing to change."));
    const sql = `ALTER RULE ${sqlName(this.#rule.name)} SET ${settings.join(", ")}`;
    void this.#applier.apply({ sql, applied: () => this.#keepAsDefaults() });
  }

  /** A reset lets the fields follow the node again. */
  #keepAsDefaults() {
    for (const input of this.#fields.querySelectorAll("input")) {
      Object.assign(input, { defaultValue: input.value, defaultChecked: input.checked });
    }
    this.#form.reset();
  }
}

/** @param {Rule | undefined} rule */
function shapeOf(rule) {
  return JSON.stringify([rule?.id, rule?.parameters?.map(({ name, type }) => [name, type])]);
}

/**
 * As a field of one line holds it.
 * @param {string} text
 */
function withoutLineBreaks(text) {
  return text.replace(/[\r\n]/g, "");
}

/** @param {Parameter} parameter */
function field({ name, type, value }) {
  const number = NUMBERS.get(type);
  const attributes =
    type === "BOOLEAN"
      ? { type: "checkbox", checked: value === true }
      : { value: String(value ?? ""), required: !!number, autocomplete: "off", ...number };
  return h("label", {}, name, h("input", { ...attributes, disabled: !may("admin") }));
}
