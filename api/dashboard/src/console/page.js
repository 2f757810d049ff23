// The console: how the node is doing, what it holds, and SQL to change that.

import { get } from "../api.js";
import { h, update } from "../dom.js";
import { duration } from "../format.js";
import { clusterCard } from "./cluster.js";
import { editor } from "./editor.js";
import { health } from "./health.js";
import { streamCards } from "./streams.js";
import { viewCard } from "./views.js";

/** @implements {Page} */
export class ConsolePage {
  #about = h("p");
  #health = h("div", { class: "stack" });
  #contents = h("div", { class: "stack" });
  element = h(
    "div",
    { class: "stack" },
    h("div", { class: "title" }, h("h1", {}, "Console"), this.#about),
    this.#health,
    editor.element,
    this.#contents,
  );

  /**
   * @param {View[]} views
   * @param {AbortSignal} signal
   */
  async refresh(views, signal) {
    /** @type {NodeStatus} */
    const status = await get("v1/status", signal);
    update(
      this.#about,
      `Cougar ${status.version}, up for ${duration(Math.ceil(status.uptime_seconds))}`,
    );
    update(this.#health, health(status), status.cluster && clusterCard(status.cluster));
    const streams = await streamCards(status.streams, signal);
    update(this.#contents, viewCard(views), streams);
  }
}
