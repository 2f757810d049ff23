// Shows the page that the address names, and keeps it fresh.

import { ADDRESS_CHANGED, address, followLinks } from "./address.js";
import { ApiError, get } from "./api.js";
import { ConsolePage } from "./console/page.js";
import { RulesPage } from "./console/rules.js";
import { h, update } from "./dom.js";
import { ExplorePage, shownView } from "./explore/page.js";
import { Pacer } from "./pacer.js";
import { followTheme } from "./theme.js";
import { askForToken, needsRole } from "./token.js";
import { topbar } from "./topbar.js";
import { WelcomePage } from "./welcome.js";
import { notice } from "./widgets.js";

const bar = h("header", { class: "topbar" });
const trouble = h("div", { class: "stack" });
const holder = h("div");
const main = h("main", {}, trouble, holder);
const pacer = new Pacer(round);
const [welcome, explore] = [new WelcomePage(), new ExplorePage()];
/** @type {Map<string | null, Page>} */
const namedPages = new Map();
namedPages.set("console", new ConsolePage());
namedPages.set("rules", new RulesPage());

/** @type {Page | undefined} */
let shown;
/** @type {View[]} */
let views = [];
let isOffline = false;

/** @param {AbortSignal} signal */
async function round(signal) {
  let goesOn = true;
  try {
    views = (await get("v1/views", signal)).views;
    isOffline = false;
    await show(namedPages.get(address().get("page")) ?? (views.length ? explore : welcome), signal);
    update(trouble);
  } catch (error) {
    if (signal.aborted) return false;
    goesOn = report(/** @type {Error} */ (error));
  }
  main.removeAttribute("aria-busy");
  return goesOn;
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
 * Says whether trying again might help.
 * @param {Error} error
 */
function report(error) {
  const isDenied = error instanceof ApiError && [401, 403].includes(error.status);
  isOffline = true;
  drawBar();
  if (isDenied) {
    shown?.rest?.();
    shown = undefined;
    holder.replaceChildren();
    update(trouble, needsRole(error.message));
    askForToken(error.message);
  } else {
    update(trouble, notice("error", `Not up to date: ${error.message}. Trying again.`));
  }
  return !isDenied;
}

function drawBar() {
  const page = address().get("page");
  const view = shown === explore ? shownView(views)?.name : undefined;
  const liveness = pacer.isPaused ? "Paused" : isOffline ? "Offline" : "Live";
  document.title = [view ?? page, "Cougar"].filter(Boolean).join(" · ");
  update(bar, topbar({ views, view, page, liveness, togglePause }));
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
  main.setAttribute("aria-busy", "true");
  pacer.run();
}

document.body.append(bar, main);
followTheme();
followLinks();
addEventListener(ADDRESS_CHANGED, load);
document.addEventListener("visibilitychange", () => {
  if (document.hidden) rest();
  else if (!pacer.isPaused) pacer.run();
});
drawBar();
load();
