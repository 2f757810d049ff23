// The bar at the top: the views, the other pages, and the switches. A customer's has only the views
// and the switches.

import { freshLink } from "./address.js";
import { h, update } from "./dom.js";
import { identity, isCustomer, isLinkToken, token } from "./identity.js";
import { isThemeFixed, toggleTheme } from "./theme.js";
import { askForToken, roleText } from "./token.js";
import { icon } from "./widgets.js";

/** @import {Child} from "./dom.js" */
/** @typedef {"Live" | "Waiting" | "Paused" | "Offline" | "Locked"} Liveness */

/**
 * @typedef {object} State
 * @property {View[]} views
 * @property {string | undefined} view the one that is shown
 * @property {string | null} page
 * @property {{ firing: number; pending: number; failing: number } | undefined} alerts
 * @property {Liveness} liveness
 */

export class Topbar {
  #brand = h(
    "a",
    { class: "brand", href: "?" },
    h("img", { src: "dashboard/icon.svg", alt: "" }),
    "Cougar",
  );
  #views = h("nav", { class: "views", "aria-label": "Views" });
  #pages = h("nav", { class: "pages", "aria-label": "Node" });
  #switches = h("div", { class: "switches" });
  element = h("header", { class: "topbar" }, this.#brand, this.#views, this.#pages, this.#switches);
  #togglePause;
  /** @type {string | undefined} */
  #view;

  /** @param {() => void} togglePause */
  constructor(togglePause) {
    this.#togglePause = togglePause;
    new ResizeObserver(() => this.#scrollToView()).observe(this.#views);
  }

  /** @param {State} state */
  draw({ views, view, page, alerts, liveness }) {
    this.#brand.hidden = this.#pages.hidden = isCustomer();
    update(this.#views, viewTabs(views, view));
    update(this.#pages, !isCustomer() && pageTabs(page, alerts));
    update(this.#switches, switches(liveness, this.#togglePause));
    if (view !== this.#view) this.#scrollToView();
    this.#view = view;
  }

  /** `scrollIntoView` would also scroll the page around a frame. */
  #scrollToView() {
    const current = this.#views.querySelector("[aria-current]")?.getBoundingClientRect();
    const strip = this.#views.getBoundingClientRect();
    if (!current || (current.left >= strip.left && current.right <= strip.right)) return;
    this.#views.scrollLeft +=
      current.left - strip.left - Math.max(strip.width - current.width, 0) / 2;
  }
}

/**
 * @param {Child} text
 * @param {Record<string, string>} target
 * @param {boolean} isCurrent
 */
function tab(text, target, isCurrent) {
  return h("a", { href: freshLink(target), "aria-current": isCurrent && "page" }, text);
}

/**
 * @param {View[]} views
 * @param {string | undefined} view
 */
function viewTabs(views, view) {
  // `cougar infer` begins each view's name with its stream's, which would crowd the tabs.
  const prefix = `${views.at(0)?.stream}_`;
  const isShared = views.every(({ name }) => name.startsWith(prefix) && name !== prefix);
  const start = isShared ? prefix.length : 0;
  return views.map(({ name }) => tab(name.slice(start), { view: name }, name === view));
}

/**
 * @param {State["page"]} page
 * @param {State["alerts"]} alerts
 */
function pageTabs(page, alerts) {
  const worst = /** @type {const} */ (["firing", "failing", "pending"]).find((it) => alerts?.[it]);
  const badge =
    worst &&
    h("b", { class: `badge ${worst}`, title: `${alerts?.[worst]} ${worst}` }, alerts?.[worst]);
  return [
    tab("SQL", { page: "sql" }, page === "sql"),
    tab(["Alerts", badge], { page: "alerts" }, page === "alerts"),
    tab("Rules", { page: "rules" }, page === "rules"),
    tab("Console", { page: "console" }, page === "console"),
  ];
}

/**
 * @param {Liveness} liveness
 * @param {() => void} togglePause
 */
function switches(liveness, togglePause) {
  const pause = {
    class: `quiet liveness ${liveness.toLowerCase()}`,
    title: liveness === "Paused" ? "Resume live updates" : "Pause live updates",
    onclick: togglePause,
  };
  const themeLabel = "Switch between light and dark";
  const theme = { class: "quiet", "aria-label": themeLabel, title: themeLabel };
  const key = { class: "quiet role", title: "Change the token", onclick: () => askForToken() };
  const hasOwnToken = token() !== null && identity()?.tokens && !(isCustomer() && isLinkToken());
  return [
    h("button", pause, liveness),
    !isThemeFixed() && h("button", { ...theme, onclick: toggleTheme }, icon("theme")),
    hasOwnToken && h("button", key, icon("key"), roleText()),
  ];
}
