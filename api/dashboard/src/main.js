// Shows the page that the address names, and keeps it fresh.

import { ADDRESS_CHANGED, address, followLinks } from "./address.js";
import { ApiError, get, refusal } from "./api.js";
import { AlertsPage, alertCounts, loadAlerts } from "./console/alerts.js";
import { ConsolePage } from "./console/page.js";
import { RulesPage } from "./console/rules.js";
import { h, update } from "./dom.js";
import { ExplorePage, shownView } from "./explore/page.js";
import { keepFocus } from "./focus.js";
import {
  identity,
  isCustomer,
  isLinkToken,
  setIdentity,
  takeLinkToken,
  token,
} from "./identity.js";
import { Pacer } from "./pacer.js";
import { SqlPage } from "./sql/page.js";
import { followTheme } from "./theme.js";
import { askForToken, needsRole } from "./token.js";
import { Topbar } from "./topbar.js";
import { WelcomePage } from "./welcome.js";
import { notice } from "./widgets.js";

/** A round that takes longer is not called live. */
const SLOW_ROUND_MS = 5_000;
/** How old the count on the Alerts tab may be. */
const ALERT_COUNT_AGE_MS = 10_000;

takeLinkToken();
const firstToken = token();
const bar = new Topbar(togglePause);
const trouble = h("div", { class: "stack" });
const holder = h("div", { class: "page" });
const main = h("main", {}, trouble, holder);
const pacer = new Pacer(round);
const [welcome, explore] = [new WelcomePage(), new ExplorePage()];
/** @type {Map<string | null, Page>} */
const namedPages = new Map();
namedPages.set("sql", new SqlPage());
namedPages.set("alerts", new AlertsPage());
namedPages.set("rules", new RulesPage());
namedPages.set("console", new ConsolePage());

/** @type {Page | undefined} */
let shown;
/** @type {View[]} */
let views = [];
/** @type {import("./topbar.js").Liveness} */
let liveness = "Waiting";

/**
 * @param {AbortSignal} signal
 * @returns {Promise<import("./pacer.js").Outcome>}
 */
async function round(signal) {
  const slow = setTimeout(() => liveness === "Live" && setLiveness("Waiting"), SLOW_ROUND_MS);
  try {
    if (!identity()) setIdentity(await get("v1/whoami", signal));
    views = (await get("v1/views", signal)).views;
    await show(wantedPage(), signal);
    if (!isCustomer()) await loadAlerts(signal, ALERT_COUNT_AGE_MS).catch(refusal);
    update(trouble);
    setLiveness("Live");
    return "done";
  } catch (error) {
    if (signal.aborted) return "stop";
    if (error instanceof ApiError && error.isDenial) return lock(error);
    return goOffline(/** @type {Error} */ (error));
  } finally {
    clearTimeout(slow);
    if (!signal.aborted) main.removeAttribute("aria-busy");
  }
}

function wantedPage() {
  if (isCustomer()) return explore;
  return namedPages.get(address().get("page")) ?? (views.length ? explore : welcome);
}

/**
 * @param {Page} page
 * @param {AbortSignal} signal
 */
function show(page, signal) {
  if (page !== shown) {
    shown?.rest?.();
    holder.replaceChildren(page.element);
    shown = page;
  }
  drawBar();
  return page.refresh(views, signal);
}

/**
 * Takes away all that the token showed. Trying again would not help.
 * @param {ApiError} denial
 * @returns {"stop"}
 */
function lock({ status, message }) {
  const isCustomersLink = isCustomer() && isLinkToken();
  if (status === 401) setIdentity(undefined);
  shown?.rest?.();
  [shown, views] = [undefined, []];
  holder.replaceChildren();
  setLiveness("Locked");
  if (isCustomersLink) {
    const advice = "This link has expired, or is not valid. Open it again from where you got it.";
    update(trouble, notice("warning", advice));
  } else {
    update(trouble, needsRole(message));
    askForToken(message);
  }
  return "stop";
}

/**
 * @param {Error} error
 * @returns {"failed"}
 */
function goOffline({ message }) {
  shown?.rest?.();
  shown?.outdate?.();
  setLiveness("Offline");
  update(trouble, notice("error", `Not up to date: ${message}. Trying again.`));
  return "failed";
}

/** @param {typeof liveness} value */
function setLiveness(value) {
  liveness = value;
  main.classList.toggle("stale", value === "Offline");
  drawBar();
}

function drawBar() {
  const page = isCustomer() ? null : address().get("page");
  const view = shown === explore ? shownView(views)?.name : undefined;
  document.title = [view ?? page, "Cougar"].filter(Boolean).join(" · ");
  const alerts = liveness === "Locked" ? undefined : alertCounts();
  bar.draw({ views, view, page, alerts, liveness: pacer.isPaused ? "Paused" : liveness });
}

function togglePause() {
  pacer.isPaused = !pacer.isPaused;
  drawBar();
  if (pacer.isPaused) rest();
  else pacer.run();
}

function rest() {
  pacer.stop();
  shown?.rest?.();
  main.removeAttribute("aria-busy");
}

function load() {
  // A link that differs only in `#token=` does not load the page again by itself, nor does Back.
  takeLinkToken();
  if (token() !== firstToken) {
    rest();
    return location.reload();
  }
  main.setAttribute("aria-busy", "true");
  pacer.run();
}

document.body.append(bar.element, main);
followTheme();
followLinks();
keepFocus();
addEventListener(ADDRESS_CHANGED, load);
document.addEventListener("visibilitychange", () => {
  if (document.hidden) rest();
  else if (!pacer.isPaused) pacer.run();
});
drawBar();
load();
