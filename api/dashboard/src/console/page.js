// The console: how the node is doing, what it holds, and SQL to change that.

import { get } from "../api.js";
import { h, update } from "../dom.js";
import { viewExample } from "../examples.js";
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
    editor.example = viewExample({ streams: status.streams, views });
    editor.takeFocus();
    // A rule's rows are a stream to the node, but nothing sends to it. It has its own page.
    const streams = status.streams.filter(
      ({ name }) => !status.rules.some((it) => it.name === name),
    );
    const cards = await streamCards(streams, signal);
    update(this.#contents, viewCard(views), cards);
  }

  outdate() {
    update(this.#about);
    update(this.#health);
  }
}
