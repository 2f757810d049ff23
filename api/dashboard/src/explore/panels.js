// The grid under the chart: which panels a view gets, and the frame around each.

import { freshLink, link } from "../address.js";
import { refusal } from "../api.js";
import { h, update } from "../dom.js";
import { queryExport } from "../export.js";
import { heading } from "../format.js";
import { notice, warningNotices } from "../widgets.js";
import { loans } from "./borrowed.js";
import { breakdown } from "./breakdown.js";
import { markOverflow, pair } from "./pair.js";
import { topList } from "./top-list.js";

/** @import {Changes, Link} from "../address.js" */
/** @import {Child} from "../dom.js" */
/** @import {Loan} from "./borrowed.js" */
/** @import {Scene} from "./scene.js" */

/**
 * @typedef {object} Panel
 * @property {string} title
 * @property {Child} [caption]
 * @property {Query} query
 * @property {string} [csvSql] gives the CSV's rows, where the query's own would not do
 * @property {string[]} warnings
 * @property {Child} body
 * @property {Child} [footer]
 * @property {Child} [assurance] that the numbers are exact, which is said only of the page's range
 */

/**
 * @typedef {Pick<Scene, "view" | "address" | "measure" | "span" | "scope" | "signal"> & {
 *   total: number | null;
 *   linkTo: (changes: Changes) => Link | string;
 * }} PanelScene
 *   `total` is there if shares of it make sense.
 */

/** @typedef {{ view: View; name: string; load: () => Promise<Panel>; loan?: Loan }} Plan */

const MAX_PANELS = 12;
const FULL_ROW = 4;
/** Leaves some of the browser's six connections to other tabs. */
const AT_ONCE = 3;

export class Panels {
  #grid = h("div", { class: "panels" });
  #more = h("p");
  #names = "";
  element = h("div", { class: "stack" }, this.#grid, this.#more);

  constructor() {
    new ResizeObserver(() => [...this.#grid.children].forEach(markOverflow)).observe(this.#grid);
  }

  /**
   * @param {Scene} scene
   * @param {{ totals: Row; warnings: string[] }} page what the page shows above the panels
   * @param {View[]} views
   */
  async refresh(scene, { totals, warnings }, views) {
    const own = plansFor({ ...scene, total: wholeOf(scene, totals), linkTo: link });
    const offered = own.length < FULL_ROW ? loans(scene, views) : [];
    const all = [...own, ...offered.flatMap((loan) => plansFor(loan.scene, loan))].filter(
      (plan, _, plans) => plan === plans.find(({ name }) => name === plan.name),
    );
    const plans = scene.address.has("panels") ? all : all.slice(0, MAX_PANELS);
    const names = JSON.stringify(plans.map(({ view, name }) => [view.name, name]));
    if (names !== this.#names) {
      this.#grid.replaceChildren(...plans.map(() => h("section", { class: "card panel" })));
      this.#names = names;
    }
    const showAll = { class: "button", href: link({ panels: "all" }) };
    update(
      this.#more,
      all.length > plans.length && h("a", showAll, `Show all ${all.length} panels`),
    );

    const waiting = plans.entries();
    await Promise.all(
      Array.from({ length: AT_ONCE }, async () => {
        for (const [place, plan] of waiting) {
          const content = await frame(plan, warnings);
          update(this.#grid.children[place], content);
          markOverflow(this.#grid.children[place]);
        }
      }),
    );
  }
}

/**
 * @param {PanelScene} scene
 * @param {Loan} [loan]
 * @returns {Plan[]}
 */
function plansFor(scene, loan) {
  const { view, measure } = scene;
  const plans = view.keys.map((key) => ({ name: key.name, load: () => breakdown(scene, key) }));
  if (!loan && measure && view.keys.length > 1) {
    plans.splice(FULL_ROW - 1, 0, { name: "two keys", load: () => pair(scene, measure) });
  }
  for (const list of view.measures.filter(({ type }) => type === "LIST")) {
    plans.push({ name: list.name, load: () => topList(scene, list) });
  }
  return plans.map((plan) => ({ ...plan, view, loan }));
}

/**
 * The chosen measure's total, if it is one that adds up and counts each event once.
 * @param {Scene} scene
 * @param {Row} totals
 */
function wholeOf({ view, address, measure, additive }, totals) {
  const key = view.unnest_key;
  // An event counts under each of its elements, unless a filter keeps only one.
  if (key !== null && !address.has(`is.${key}`) && !address.has(`null.${key}`)) return null;
  const total = measure && additive.includes(measure.name) ? Number(totals[measure.name]) : 0;
  return total > 0 ? total : null;
}

/**
 * @param {Plan} plan
 * @param {string[]} said the warnings that the page has already
 */
async function frame({ view, name, load, loan }, said) {
  const bareHeader = h("header", {}, h("h2", {}, heading(name)));
  const origin = loan && originLink(view);
  if (loan?.excuse) return [bareHeader, loan.excuse, h("footer", {}, origin)];
  const panel = await load().catch(refusal);
  if (panel instanceof Error) return [bareHeader, notice("error", panel.message)];
  const { title, caption, query, csvSql, warnings, body, footer, assurance } = panel;
  return [
    h(
      "header",
      {},
      h("h2", { title }, title),
      h("span", { class: "caption" }, caption),
      queryExport(title, view.name, query, csvSql),
    ),
    h(
      "div",
      { class: "remarks" },
      loan?.otherRange && h("p", { class: "other-range" }, loan.otherRange),
      warningNotices(warnings.filter((warning) => !said.includes(warning))),
    ),
    h("div", { class: "body" }, body),
    h("footer", {}, footer, !loan?.otherRange && assurance, origin),
  ];
}

/** @param {View} view */
function originLink({ name, stream }) {
  const prefix = name.startsWith(`${stream}_`) ? stream.length + 1 : 0;
  const attributes = { class: "origin", href: freshLink({ view: name }), title: name };
  return h("a", attributes, `from ${name.slice(prefix)}`);
}
