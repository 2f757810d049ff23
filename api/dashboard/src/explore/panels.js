// The grid under the chart: which panels a view gets, and the frame around each.

import { freshLink, link } from "../address.js";
import { refusal } from "../api.js";
import { h, update } from "../dom.js";
import { heading } from "../format.js";
import { notice } from "../widgets.js";
import { breakdown } from "./breakdown.js";
import { exportButton } from "./export.js";
import { pair } from "./pair.js";
import { numericMeasures } from "./scene.js";
import { topList } from "./top-list.js";

/** @import {Changes, Link} from "../address.js" */
/** @import {Child} from "../dom.js" */
/** @import {Scene} from "./scene.js" */

/** @typedef {{ title: string; caption?: Child; query: Query; body: Child; footer: Child }} Panel */

/**
 * @typedef {Pick<Scene, "view" | "address" | "measure" | "scope" | "signal"> & {
 *   total: number | null;
 *   linkTo: (changes: Changes) => Link | string;
 * }} PanelScene
 *   `total` is there if shares of it make sense.
 */

/** @typedef {{ view: View; name: string; load: () => Promise<Panel> }} Plan */

const MOST_PANELS = 12;
const FULL_ROW = 4;
/** Leaves some of the browser's six connections to other tabs. */
const AT_ONCE = 3;

export class Panels {
  #grid = h("div", { class: "panels" });
  #more = h("p");
  #names = "";
  element = h("div", { class: "stack" }, this.#grid, this.#more);

  /**
   * @param {Scene} scene
   * @param {Row} totals
   * @param {View[]} views
   */
  async refresh(scene, totals, views) {
    const own = plansFor({ ...scene, total: wholeOf(scene, totals), linkTo: link });
    const offered = own.length < FULL_ROW && !scene.scope.where ? borrowed(scene, views) : [];
    const all = [...own, ...offered].filter(
      (plan, _, plans) => plan === plans.find(({ name }) => name === plan.name),
    );
    const plans = scene.address.has("panels") ? all : all.slice(0, MOST_PANELS);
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
          const content = await frame(plan, plan.view !== scene.view);
          update(this.#grid.children[place], content);
        }
      }),
    );
  }
}

/**
 * @param {PanelScene} scene
 * @param {boolean} [withPair]
 * @returns {Plan[]}
 */
function plansFor(scene, withPair = true) {
  const { view, measure } = scene;
  const plans = view.keys.map((key) => ({
    view,
    name: key.name,
    load: () => breakdown(scene, key),
  }));
  if (withPair && measure && view.keys.length > 1) {
    plans.splice(FULL_ROW - 1, 0, { view, name: "two keys", load: () => pair(scene, measure) });
  }
  const lists = view.measures.filter(({ type }) => type === "LIST");
  return [
    ...plans,
    ...lists.map((list) => ({ view, name: list.name, load: () => topList(scene, list) })),
  ];
}

/**
 * The panels of the stream's other views, which fill out a view that has few of its own. Those
 * views lack its keys, so none is borrowed under a filter.
 * @param {Scene} scene
 * @param {View[]} views
 */
function borrowed({ view: shown, measure: chosen, scope, signal }, views) {
  const siblings = views.filter((view) => view !== shown && view.stream === shown.stream);
  /**
   * A wider bucket may begin before the range, and would be missed.
   * @param {View} view
   */
  const scopeOf = ({ bucket_seconds }) => {
    const from = Math.floor(Date.parse(String(scope.from)) / 1e3 / bucket_seconds) * bucket_seconds;
    return { ...scope, from: bucket_seconds > shown.bucket_seconds ? from : scope.from };
  };
  return siblings
    .sort((left, right) => listCount(right) - listCount(left))
    .flatMap((view) => {
      const measures = numericMeasures(view);
      const measure = measures.find(({ name }) => name === chosen?.name) ?? measures[0];
      /** @type {PanelScene["linkTo"]} */
      const linkTo = (changes) => freshLink({ view: view.name, ...changes });
      const address = new URLSearchParams();
      return plansFor(
        { view, address, measure, scope: scopeOf(view), signal, total: null, linkTo },
        false,
      );
    });
}

/** @param {View} view */
function listCount({ measures }) {
  return measures.filter(({ type }) => type === "LIST").length;
}

/**
 * The chosen measure's total, if it is one that adds up, as its steps show.
 * @param {Scene} scene
 * @param {Row} totals
 */
function wholeOf({ measure, series }, totals) {
  if (!measure || measure.relative_error) return null;
  const total = Number(totals[measure.name]);
  const steps = series.rows.map((row) => Number(row[measure.name])).filter(Boolean);
  const sum = steps.reduce((sum, value) => sum + value, 0);
  // Events may arrive between the two queries.
  const addsUp =
    steps.length > 1 && steps.every((value) => value > 0) && Math.abs(sum / total - 1) < 0.01;
  return addsUp ? total : null;
}

/**
 * @param {Plan} plan
 * @param {boolean} isBorrowed
 */
async function frame({ view, name, load }, isBorrowed) {
  const panel = await load().catch(refusal);
  if (panel instanceof Error) {
    return [h("header", {}, h("h2", {}, heading(name))), notice("error", panel.message)];
  }
  const { title, caption, query, body, footer } = panel;
  const toOrigin = { class: "origin", href: freshLink({ view: view.name }), title: view.name };
  const prefix = view.name.startsWith(`${view.stream}_`) ? view.stream.length + 1 : 0;
  const origin = isBorrowed && h("a", toOrigin, `from ${view.name.slice(prefix)}`);
  return [
    h(
      "header",
      {},
      h("h2", { title }, title),
      h("span", { class: "caption" }, caption),
      exportButton(title, view.name, query),
    ),
    h("div", { class: "body" }, body),
    h("footer", {}, footer, origin),
  ];
}
