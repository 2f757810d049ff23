// The page's state, all of which is in its address.

/** @typedef {Record<string, string | null>} Changes A null removes the parameter. */

export const ADDRESS_CHANGED = "addresschanged";

export function address() {
  return new URLSearchParams(location.search);
}

/** Changes to the address. As text, it is the present address with those changes. */
export class Link {
  /** @param {Changes} changes */
  constructor(changes) {
    this.changes = changes;
  }

  toString() {
    return changed(address(), this.changes);
  }
}

/** @param {Changes} changes */
export function link(changes) {
  return new Link(changes);
}

/**
 * Another page or view. Only the range and the zone carry over.
 * @param {Changes} changes
 */
export function freshLink(changes) {
  const kept = [...address()].filter(([name]) => ["range", "from", "to", "tz"].includes(name));
  return changed(new URLSearchParams(kept), changes);
}

/**
 * @param {URLSearchParams} parameters
 * @param {Changes} changes
 */
function changed(parameters, changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) parameters.delete(name);
    else parameters.set(name, value);
  }
  return `?${parameters}`;
}

/** @param {Link | string} target */
export function go(target) {
  history.pushState(null, "", String(target));
  dispatchEvent(new Event(ADDRESS_CHANGED));
}

/** Follows the page's own links without loading it again. */
export function followLinks() {
  addEventListener("popstate", () => dispatchEvent(new Event(ADDRESS_CHANGED)));
  addEventListener("click", (event) => {
    const anchor = /** @type {Element} */ (event.target).closest("a");
    const [href, changes] = [anchor?.getAttribute("href"), anchor?.dataset.changes];
    const wantsAnotherTab = event.metaKey || event.ctrlKey || event.shiftKey || event.altKey;
    if (!href?.startsWith("?") || wantsAnotherTab) return;
    event.preventDefault();
    // Until a slow panel is drawn again, its `href` lacks what the click before this one changed.
    go(changes ? link(JSON.parse(changes)) : href);
  });
}
