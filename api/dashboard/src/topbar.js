// The bar at the top: the views, the other pages, and the switches.

import { freshLink } from "./address.js";
import { token } from "./api.js";
import { h } from "./dom.js";
import { toggleTheme } from "./theme.js";
import { askForToken } from "./token.js";
import { icon } from "./widgets.js";

/**
 * @param {object} state
 * @param {View[]} state.views
 * @param {string | undefined} state.view the one that is shown
 * @param {string | null} state.page
 * @param {"Live" | "Paused" | "Offline"} state.liveness
 * @param {() => void} state.togglePause
 */
export function topbar({ views, view, page, liveness, togglePause }) {
  /**
   * @param {string} text
   * @param {Record<string, string>} target
   * @param {boolean} isCurrent
   */
  const tab = (text, target, isCurrent) =>
    h("a", { href: freshLink(target), "aria-current": isCurrent && "page" }, text);
  /**
   * @param {string} label
   * @param {"key" | "theme"} name
   * @param {() => void} onclick
   */
  const tool = (label, name, onclick) =>
    h("button", { class: "quiet", "aria-label": label, title: label, onclick }, icon(name));
  const pause = {
    class: `quiet liveness ${liveness.toLowerCase()}`,
    title: liveness === "Paused" ? "Resume live updates" : "Pause live updates",
    onclick: togglePause,
  };
  // `cougar infer` begins each view's name with its stream's, which would crowd the tabs.
  const prefix = `${views.at(0)?.stream}_`;
  const shared = views.every(({ name }) => name.startsWith(prefix) && name !== prefix)
    ? prefix
    : "";
  return [
    h(
      "a",
      { class: "brand", href: "?" },
      h("img", { src: "dashboard/icon.svg", alt: "" }),
      "Cougar",
    ),
    h(
      "nav",
      { class: "views", "aria-label": "Views" },
      views.map(({ name }) => tab(name.slice(shared.length), { view: name }, name === view)),
    ),
    h(
      "nav",
      { "aria-label": "Node" },
      tab("Rules", { page: "rules" }, page === "rules"),
      tab("Console", { page: "console" }, page === "console"),
    ),
    h(
      "div",
      { class: "switches" },
      h("button", pause, liveness),
      tool("Switch between light and dark", "theme", toggleTheme),
      token() && tool("Change the token", "key", () => askForToken()),
    ),
  ];
}
