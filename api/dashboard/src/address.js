// The page's state, all of which is in its address.

/** @typedef {Record<string, string | null>} Changes A null removes the parameter. */

export const ADDRESS_CHANGED = "addresschanged";

/** What carries over to another page or view. */
const KEPT = ["range", "from", "to", "tz", "theme"];

/** What the address was before `pin` added to it. @type {string | undefined} */
let unpinned;
/** The control that made the latest entry in the history. @type {string | undefined} */
let lastControl;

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
 * Another page or view, or this view without its filters.
 * @param {Changes} changes
 */
export function freshLink(changes) {
  const isSameView = changes.view === address().get("view");
  const kept = [...address()].filter(
    ([name]) => KEPT.includes(name) || (isSameView && name.startsWith("tree.")),
  );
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

/**
 * The same for any order and spelling of the same parameters.
 * @param {string} search
 */
function canonical(search) {
  const parameters = new URLSearchParams(search);
  parameters.sort();
  return String(parameters);
}

/**
 * Going to where the page already is adds nothing to the history, so Back always does something.
 * @param {Link | string} target
 * @param {string} [control] a run of changes by one, as by arrow keys in a list, makes one entry
 */
export function go(target, control) {
  const search = String(target);
  if (![canonical(location.search), unpinned].includes(canonical(search))) {
    // The state may hold a link's token.
    if (control && control === lastControl) history.replaceState(history.state, "", search);
    else history.pushState(history.state, "", search);
    [unpinned, lastControl] = [undefined, control];
  }
  dispatchEvent(new Event(ADDRESS_CHANGED));
}

/**
 * Writes into the address what the page chose by itself, so that a link shows others the same.
 * @param {Record<string, string>} choices those that the address has already are left alone
 */
export function pin(choices) {
  const missing = Object.entries(choices).filter(([name]) => !address().has(name));
  if (!missing.length) return;
  unpinned ??= canonical(location.search);
  history.replaceState(history.state, "", String(link(Object.fromEntries(missing))));
}

/** Follows the page's own links without loading it again. */
export function followLinks() {
  addEventListener("popstate", () => {
    unpinned = lastControl = undefined;
    dispatchEvent(new Event(ADDRESS_CHANGED));
  });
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
