// The dashboard of one view, laid out from its keys and measures alone.

import { address, freshLink, link } from "../address.js";
import { ask, refusal } from "../api.js";
import { h, update } from "../dom.js";
import { tailCommand } from "../welcome.js";
import { card, command, notice, placeholder } from "../widgets.js";
import { loadHeadlines } from "./headlines.js";
import { Panels } from "./panels.js";
import { periodOf } from "./period.js";
import { loadScene, numericMeasures } from "./scene.js";
import { Timeline } from "./timeline.js";
import { toolbar } from "./toolbar.js";

/** @import {Child} from "../dom.js" */
/** @import {Scene} from "./scene.js" */

/**
 * The view that the address names, or else the one with the most to show, of the stream that it
 * names if any.
 * @param {View[]} views
 */
export function shownView(views) {
  const name = address().get("view");
  if (name !== null) return views.find((view) => view.name === name);
  /** @param {View} view */
  const richness = (view) =>
    view.data_from ? 2 * numericMeasures(view).length + view.keys.length : -1;
  const ofStream = views.filter(({ stream }) => stream === address().get("stream"));
  return (ofStream.length ? ofStream : views)
    .toSorted((left, right) => richness(right) - richness(left))
    .at(0);
}

/** @implements {Page} */
export class ExplorePage {
  #toolbar = h("div", { class: "toolbar" });
  #notices = h("div", { class: "stack" });
  #headlines = h("div", { class: "headlines" });
  #timeline = new Timeline();
  #panels = new Panels();
  #results = h(
    "div",
    { class: "stack results", hidden: true },
    this.#headlines,
    this.#timeline.element,
    this.#panels.element,
  );
  element = h("div", { class: "stack" }, this.#toolbar, this.#notices, this.#results);

  /**
   * @param {View[]} views
   * @param {AbortSignal} signal
   */
  async refresh(views, signal) {
    const view = shownView(views);
    if (!view) {
      update(this.#toolbar);
      const way = h("a", { href: freshLink({}) }, "Open another");
      return this.#showOnly(notice("warning", `There is no view "${address().get("view")}".`, way));
    }
    try {
      const scene = await loadScene(view, address(), signal);
      update(this.#toolbar, toolbar(view, scene.period, scene));
      const warnings = notices(scene.series.warnings);
      if (!view.data_from) return this.#showOnly([warnings, waiting(view)]);
      if (!(await hasEvents(scene))) return this.#showOnly([warnings, nothingHere(scene)]);
      await this.#show(scene, views);
    } catch (error) {
      const { message } = refusal(error);
      update(this.#toolbar, toolbar(view, periodOf(view, address())));
      this.#showOnly(notice("error", h("pre", {}, message)));
    }
  }

  /**
   * @param {Scene} scene
   * @param {View[]} views
   */
  async #show(scene, views) {
    const { totals, tiles, warnings } = await loadHeadlines(scene);
    update(
      this.#notices,
      scene.zoneNote && notice("info", `Times are in UTC: ${scene.zoneNote}.`),
      notices([...scene.series.warnings, ...warnings]),
    );
    update(this.#headlines, tiles);
    this.#results.hidden = false;
    await Promise.all([this.#timeline.refresh(scene), this.#panels.refresh(scene, totals, views)]);
  }

  /** @param {Child} content */
  #showOnly(content) {
    this.#results.hidden = true;
    update(this.#notices, content);
  }
}

/** @param {string[]} warnings */
function notices(warnings) {
  return [...new Set(warnings)].map((warning) => notice("warning", warning));
}

/**
 * Filled steps look alike with no events and with measures of zero.
 * @param {Scene} scene
 */
async function hasEvents({ view, series, seriesQuery, signal }) {
  const measures = numericMeasures(view);
  if (series.rows.some((row) => measures.some(({ name }) => row[name]))) return true;
  return (await ask(view.name, { ...seriesQuery, fill: null }, signal)).rows.length > 0;
}

/** @param {View} view */
function waiting({ stream }) {
  return card(
    "Waiting for events",
    h(
      "p",
      {},
      "This page fills as soon as lines reach the stream ",
      h("code", {}, stream),
      ". If some were sent, the ",
      h("a", { href: freshLink({ page: "console" }) }, "console"),
      " shows what became of them.",
    ),
    command(tailCommand(stream)),
  );
}

/** @param {Scene} scene */
function nothingHere({ scope, period }) {
  const all = { class: "button", href: link({ range: "all", from: null, to: null, step: null }) };
  return h(
    "section",
    { class: "card" },
    placeholder(
      scope.where ? "No events match these filters in this range." : "No events in this range.",
      period.range !== "all" && h("a", all, "Show all the data"),
    ),
  );
}
