// Light or dark: the system's choice, until the reader makes one. A page that frames this one may
// fix it with `theme` in the address.

import { address } from "./address.js";
import { h } from "./dom.js";
import { browserStorage } from "./storage.js";

export const THEME_CHANGED = "themechanged";
const CHOICE = "cougar-theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const fixed = ["light", "dark"].find((theme) => theme === address().get("theme"));

let choice = browserStorage.get(CHOICE);

export function isThemeFixed() {
  return fixed !== undefined;
}

export function followTheme() {
  systemIsDark.addEventListener("change", apply);
  apply();
}

export function toggleTheme() {
  const other = systemIsDark.matches ? "light" : "dark";
  choice = choice === other ? null : other;
  browserStorage.set(CHOICE, choice);
  apply();
}

function apply() {
  document.documentElement.style.colorScheme = fixed ?? choice ?? "";
  dispatchEvent(new Event(THEME_CHANGED));
}

/**
 * A style variable as `rgb(r, g, b)`, since a canvas cannot read one.
 * @param {string} name
 */
export function colour(name) {
  const probe = document.body.appendChild(h("i", { style: `color: var(--${name})` }));
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}
