// The page's state, all of which is in its address.

/** @typedef {Record<string, string | null>} Changes A null removes the parameter. */

export const ADDRESS_CHANGED = "addresschanged";

export function address() {
  return new URLSearchParams(location.search);
}

/**
 * The present address with `changes`.
 * @param {Changes} changes
 * @param {URLSearchParams} [base]
 */
export function link(changes, base = address()) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) base.delete(name);
    else base.set(name, value);
  }
  return `?${base}`;
}

/**
 * Another page or view. Only the range and the zone carry over.
 * @param {Changes} changes
 */
export function freshLink(changes) {
  const kept = [...address()].filter(([name]) => ["range", "from", "to", "tz"].includes(name));
  return link(changes, new URLSearchParams(kept));
}

/** @param {string} href */
export function go(href) {
  history.pushState(null, "", href);
  dispatchEvent(new Event(ADDRESS_CHANGED));
}

/** Follows the page's own links without loading it again. */
export function followLinks() {
  addEventListener("popstate", () => dispatchEvent(new Event(ADDRESS_CHANGED)));
  addEventListener("click", (event) => {
    const href = /** @type {Element} */ (event.target).closest("a")?.getAttribute("href");
    const wantsAnotherTab = event.metaKey || event.ctrlKey || event.shiftKey || event.altKey;
    if (!href?.startsWith("?") || wantsAnotherTab) return;
    event.preventDefault();
    go(href);
  });
}
