// The reader's token, and what the node lets it do.
//
// A typed token is kept for the tab. One that came in a link, as `#token=`, is kept in the history
// entry instead: that survives a reload, is not part of a copied address, and is not shared between
// two frames of one page, as the tab's storage is.

import { tabStorage } from "./storage.js";

const TOKEN = "cougar-token";

/** @type {Identity | undefined} */
let known;

/** @returns {string | null} */
export function token() {
  return history.state?.token ?? tabStorage.get(TOKEN);
}

export function isLinkToken() {
  return history.state?.token !== undefined;
}

/** Moves a token out of the address. */
export function takeLinkToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given === null) return;
  // Other characters cannot go in a header. The node refuses what is left.
  const state = { token: given.replace(/[^!-~]/g, "?") };
  history.replaceState(state, "", location.pathname + location.search);
}

/**
 * Loads the page again, so that nothing is left of what the last token could see.
 * @param {string | null} value
 */
export function changeToken(value) {
  tabStorage.set(TOKEN, value);
  history.replaceState(null, "");
  location.reload();
}

/** What the node said of the token, unless it has yet to, or refused it. */
export function identity() {
  return known;
}

/** @param {Identity | undefined} value */
export function setIdentity(value) {
  known = value;
}

/** A link's token counts as a customer's until the node says otherwise. */
export function isCustomer() {
  return known?.signed ?? isLinkToken();
}

/** @param {"events" | "admin"} role */
export function may(role) {
  return known?.roles.some((held) => held === role || held === "admin") ?? false;
}
