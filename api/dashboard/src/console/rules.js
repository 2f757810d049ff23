// The rules, and the live matches of one of them.

import { address, link } from "../address.js";
import { get } from "../api.js";
import { h, update } from "../dom.js";
import { ruleExample } from "../examples.js";
import { ago, bytes, exact } from "../format.js";
import { card, notice, pageTitle, table } from "../widgets.js";
import { editButton, invitation } from "./editor.js";
import { Matches } from "./matches.js";
import { Parameters } from "./parameters.js";

/** @implements {Page} */
export class RulesPage {
  #list = h("div", { class: "stack" });
  #heading = h("span");
  #definition = h("pre");
  #matches = new Matches();
  #parameters = new Parameters();
  #opened = card(
    this.#heading,
    h("details", {}, h("summary", {}, "Its definition"), this.#definition),
    this.#matches.element,
  );
  element = h(
    "div",
    { class: "stack" },
    pageTitle("Rules", "Standing queries over single events"),
    this.#list,
    this.#parameters.element,
    this.#opened,
  );

  constructor() {
    this.#opened.hidden = true;
  }

  /**
   * @param {View[]} views
   * @param {AbortSignal} signal
   */
  async refresh(views, signal) {
    /** @type {{ rules: Rule[] }} */
    const { rules } = await get("v1/rules", signal);
    const opened = rules.find(({ name }) => name === address().get("rule")) ?? rules.at(0);
    const list = opened ? ruleCard(rules, opened) : await firstRule(views, signal);
    update(this.#list, rules.map(troubles), list);
    this.#opened.hidden = !opened;
    this.#parameters.show(opened);
    if (!opened) return this.rest();
    update(this.#heading, `Latest matches of ${opened.name}`);
    update(this.#definition, opened.sql);
    this.#matches.follow(opened);
  }

  rest() {
    this.#matches.stop();
  }
}

/** @param {Rule} rule */
function troubles({ name, state, error, whole_from, webhook }) {
  return [
    error &&
      notice("error", `${name} ${state === "running" ? "is held up" : "has stopped"}: ${error}`),
    whole_from && notice("warning", `The state of ${name} is whole only from ${whole_from}`),
    webhook?.error && notice("warning", `The webhook of ${name} is failing: ${webhook.error}`),
  ];
}

/**
 * @param {Rule[]} rules
 * @param {Rule} opened
 */
function ruleCard(rules, opened) {
  return card(
    "All rules",
    table(
      [
        "Rule",
        "Reads",
        "State",
        "#Events",
        "#Late",
        "#Matches",
        "#Clock",
        "#Backlog",
        "#Memory",
        "#Webhook",
        "#",
      ],
      rules.map((rule) => [
        h(
          "a",
          { href: link({ rule: rule.name }), "aria-current": rule === opened && "true" },
          rule.name,
        ),
        rule.inputs.join(", "),
        h("span", { class: rule.state === "running" ? "good" : "bad" }, rule.state),
        exact(rule.events),
        exact(rule.late),
        exact(rule.emitted),
        rule.clock ? ago(rule.clock) : "–",
        bytes(rule.backlog_bytes),
        bytes(rule.memory_bytes),
        rule.webhook
          ? `${exact(rule.webhook.delivered)} sent, ${exact(rule.webhook.pending)} due, ${exact(rule.webhook.dropped)} dropped`
          : "–",
        editButton("rule", rule),
      ]),
    ),
  );
}

/**
 * @param {View[]} views
 * @param {AbortSignal} signal
 */
async function firstRule(views, signal) {
  const { streams } = await get("v1/streams", signal);
  return invitation(
    "No rules yet",
    "A rule watches a stream for a threshold, a pair of events, a silence or a pattern, " +
      "and can call a webhook when it finds one.",
    ruleExample({ streams, views }),
  );
}
