// Light or dark: the system's choice, until the reader makes one.

import { h } from "./dom.js";

export const THEME_CHANGED = "themechanged";
const CHOICE = "cougar-theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export function followTheme() {
  systemIsDark.addEventListener("change", apply);
  apply();
}

export function toggleTheme() {
  const system = systemIsDark.matches ? "dark" : "light";
  if ((localStorage.getItem(CHOICE) ?? system) !== system) localStorage.removeItem(CHOICE);
  else localStorage.setItem(CHOICE, system === "dark" ? "light" : "dark");
  apply();
}

function apply() {
  document.documentElement.style.colorScheme = localStorage.getItem(CHOICE) ?? "";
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
