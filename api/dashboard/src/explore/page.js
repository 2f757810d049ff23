// The dashboard of one view, laid out from its keys and measures alone.

import { address, pin } from "../address.js";
import { ask, refusal } from "../api.js";
import { h, update } from "../dom.js";
import { isCustomer } from "../identity.js";
import { notice, warningNotices } from "../widgets.js";
import { noEvents, noneInRange, noView } from "./empty.js";
import { wholeExtent } from "./extent.js";
import { loadHeadlines } from "./headlines.js";
import { loadOrigin, qualityNotice } from "./origin.js";
import { Panels } from "./panels.js";
import { periodOf } from "./period.js";
import { rangeNotices } from "./range-notices.js";
import { loadScene, numericMeasures } from "./scene.js";
import { localZone } from "./time.js";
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
  const [name, stream] = [address().get("view"), isCustomer() ? null : address().get("stream")];
  if (name !== null) return views.find((view) => view.name === name);
  /** @param {View} view */
  const richness = (view) =>
    view.data_from ? 2 * numericMeasures(view).length + view.keys.length : -1;
  return views
    .filter((view) => stream === null || view.stream === stream)
    .sort((left, right) => richness(right) - richness(left))
    .at(0);
}

/** @implements {Page} */
export class ExplorePage {
  #toolbar = h("div", { class: "toolbar" });
  #quality = h("div", { class: "stack" });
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
  element = h(
    "div",
    { class: "stack" },
    this.#toolbar,
    this.#quality,
    this.#notices,
    this.#results,
  );

  /**
   * @param {View[]} views
   * @param {AbortSignal} signal
   */
  async refresh(views, signal) {
    const view = shownView(views);
    if (!view) {
      update(this.#toolbar);
      update(this.#quality);
      return this.#showOnly(noView(views));
    }
    // Until the views have data, another may yet turn out to have more to show.
    pin({ ...(view.data_from && { view: view.name }), tz: localZone() });
    try {
      const [scene, origin] = await Promise.all([
        loadScene(view, address(), signal),
        loadOrigin(view, signal),
      ]);
      signal.throwIfAborted();
      update(this.#toolbar, toolbar(view, scene.period, scene));
      update(this.#quality, origin.streams.map(qualityNotice));
      const warnings = warningNotices(scene.series.warnings);
      if (!view.data_from) return this.#showOnly([warnings, noEvents(origin)]);
      if (await hasEvents(scene)) await this.#show(scene, views);
      else this.#showOnly([rangeNotices(scene), warnings, noneInRange(scene)]);
    } catch (error) {
      const { message } = refusal(error);
      update(this.#toolbar, toolbar(view, periodOf(view, address(), wholeExtent(view))));
      update(this.#quality);
      this.#showOnly(notice("error", h("pre", {}, message)));
    }
  }

  /**
   * @param {Scene} scene
   * @param {View[]} views
   */
  async #show(scene, views) {
    const { totals, tiles, ...headlines } = await loadHeadlines(scene);
    const warnings = [...scene.series.warnings, ...headlines.warnings];
    update(this.#notices, rangeNotices(scene), warningNotices(warnings));
    update(this.#headlines, tiles);
    this.#results.hidden = false;
    await Promise.all([
      this.#timeline.refresh(scene),
      this.#panels.refresh(scene, { totals, warnings }, views),
    ]);
  }

  /** @param {Child} content */
  #showOnly(content) {
    this.#results.hidden = true;
    update(this.#notices, content);
  }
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
