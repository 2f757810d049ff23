// Where a view's events come from, and what is known to have gone wrong on the way.

import { freshLink } from "../address.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { counted, exact, percent } from "../format.js";
import { isCustomer } from "../identity.js";

/**
 * @typedef {object} Origin
 * @property {Rule | undefined} rule the one whose rows the view reads, if it reads a rule
 * @property {Stream[]} streams those that lines are sent to, behind any rules
 */

/**
 * A customer is told nothing of streams.
 * @param {View} view
 * @param {AbortSignal} signal
 * @returns {Promise<Origin>}
 */
export async function loadOrigin(view, signal) {
  if (isCustomer()) return { rule: undefined, streams: [] };
  /** @type {[{ streams: Stream[] }, { rules: Rule[] }]} */
  const [{ streams }, { rules }] = await Promise.all([
    get("v1/streams", signal),
    get("v1/rules", signal),
  ]);
  /** @param {string} name */
  const ruleOf = (name) => rules.find((rule) => rule.name === name);
  /** @type {(name: string) => string[]} */
  const behind = (name) => ruleOf(name)?.inputs.flatMap(behind) ?? [name];
  const names = behind(view.stream);
  return { rule: ruleOf(view.stream), streams: streams.filter(({ name }) => names.includes(name)) };
}

/**
 * @param {Stream} stream
 * @param {string} text
 */
export function consoleLink({ name }, text) {
  return h("a", { href: freshLink({ page: "console", stream: name }) }, text);
}

/**
 * One line that opens into the details, or nothing if all is well.
 * @param {Stream} stream
 */
export function qualityNotice(stream) {
  const { name, accepted, rejected, hints, topic } = stream;
  const nulled = Object.entries(stream.nulled);
  const nulledCount = nulled.reduce((sum, [, count]) => sum + count, 0);
  const summary = [
    rejected > 0 && `${counted(rejected, "line")} rejected`,
    nulledCount > 0 && `${counted(nulledCount, "value")} read as NULL`,
    hints.length > 0 && `${counted(hints.length, "doubt")} about how it is read`,
    topic?.problem && "trouble with its topic",
  ].filter(Boolean);
  if (!summary.length) return null;
  const share = percent(rejected / (accepted + rejected));
  const details = [
    rejected > 0 &&
      `Since the stream was made, ${share} of its lines were rejected. No view has them.`,
    ...nulled.map(([column, count]) => `Values of ${column} that did not fit: ${exact(count)}`),
    ...hints,
    topic?.problem,
  ].filter(Boolean);
  return h(
    "details",
    { class: "quality" },
    h("summary", {}, `Stream ${name}: ${summary.join(", ")}`),
    h(
      "ul",
      {},
      details.map((text) => h("li", {}, text)),
    ),
    h("p", {}, consoleLink(stream, "See the stream in the console")),
  );
}
