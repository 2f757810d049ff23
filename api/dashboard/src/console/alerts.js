// The alerts: what is firing or pending, how each alert is doing, and who is told.

import { get } from "../api.js";
import { h, update } from "../dom.js";
import { alertExample } from "../examples.js";
import { ago, cellText, exact, isNumeric, measured } from "../format.js";
import { card, notice, pageTitle, placeholder, table } from "../widgets.js";
import { editButton, invitation } from "./editor.js";

const MAX_INSTANCES = 200;

/** @type {{ reply: AlertsReply; loadedAt: number } | undefined} */
let latest;

/**
 * @param {AbortSignal} signal
 * @param {number} [maxAgeMs] how old a reply will do
 */
export async function loadAlerts(signal, maxAgeMs = 0) {
  if (!latest || performance.now() - latest.loadedAt >= maxAgeMs) {
    latest = { reply: await get("v1/alerts", signal), loadedAt: performance.now() };
  }
  return latest.reply;
}

/** Instances by their state, and alerts that cannot be evaluated, as last loaded. */
export function alertCounts() {
  return latest && countsOf(latest.reply.alerts);
}

/** @param {Alert[]} alerts */
function countsOf(alerts) {
  const states = alerts.flatMap(({ instances }) => instances.map(({ state }) => state));
  const firing = states.filter((state) => state === "firing").length;
  const failing = alerts.filter(({ error }) => error).length;
  return { firing, pending: states.length - firing, failing };
}

/** @implements {Page} */
export class AlertsPage {
  #contents = h("div", { class: "stack" });
  element = h(
    "div",
    { class: "stack" },
    pageTitle("Alerts", "Conditions on views, checked on a schedule"),
    this.#contents,
  );

  /**
   * @param {View[]} views
   * @param {AbortSignal} signal
   */
  async refresh(views, signal) {
    const { alerts, receivers } = await loadAlerts(signal);
    update(
      this.#contents,
      alerts.length ? [activeCard(alerts), alertCard(alerts)] : await firstAlert(views, signal),
      receivers.length > 0 && receiverCard(receivers),
    );
  }
}

/**
 * @param {View[]} views
 * @param {AbortSignal} signal
 */
async function firstAlert(views, signal) {
  const { streams } = await get("v1/streams", signal);
  return invitation(
    "No alerts yet",
    "An alert runs a SELECT on a schedule. Each row that it keeps returning fires once, and " +
      "resolves when it is gone. It can tell Slack, Alertmanager or a webhook.",
    alertExample({ streams, views }),
  );
}

/** @param {Alert[]} alerts */
function activeCard(alerts) {
  const { failing } = countsOf(alerts);
  const all = alerts
    .flatMap(({ name, instances }) => instances.map((instance) => ({ name, ...instance })))
    .sort((left, right) => Number(right.state === "firing") - Number(left.state === "firing"));
  const rows = all
    .slice(0, MAX_INSTANCES)
    .map(({ name, state, labels, values, since }) => [
      name,
      h("b", { class: `badge ${state}` }, state),
      pairs(labels, (_, value) => cellText(value)),
      pairs(values, valueText),
      h("time", { datetime: since, title: since }, ago(since)),
    ]);
  return card(
    "Firing and pending",
    failing > 0 &&
      notice("warning", `This may be out of date: ${exact(failing)} of the alerts cannot run.`),
    rows.length
      ? table(["Alert", "State", "For", "Values", "#Since"], rows)
      : placeholder("Nothing is firing or pending."),
    all.length > rows.length &&
      h("p", { class: "muted" }, `The first ${MAX_INSTANCES} of ${exact(all.length)}.`),
  );
}

/**
 * @param {string} name
 * @param {Scalar} value
 */
function valueText(name, value) {
  return isNumeric(value) ? measured({ name, type: "DOUBLE" }, value, 1e15) : cellText(value);
}

/**
 * @param {Record<string, Scalar>} values
 * @param {(name: string, value: Scalar) => string} write
 */
function pairs(values, write) {
  const items = Object.entries(values).map(([name, value]) =>
    h(
      "li",
      { title: cellText(value) },
      h("span", { class: "muted" }, `${name} `),
      h("bdi", {}, write(name, value)),
    ),
  );
  return items.length ? h("ul", { class: "pairs" }, items) : "–";
}

/** @param {Alert[]} alerts */
function alertCard(alerts) {
  const rows = alerts.map((alert) => {
    const { firing, pending } = countsOf([alert]);
    return [
      [
        h("details", {}, h("summary", {}, alert.name), h("pre", {}, alert.sql)),
        alert.error && h("pre", { class: "bad" }, alert.error),
      ],
      h("span", { class: firing > 0 && "bad" }, exact(firing)),
      exact(pending),
      editButton("alert", alert),
    ];
  });
  return card("All alerts", table(["Alert", "#Firing", "#Pending", "#"], rows));
}

/** @param {Receiver[]} receivers */
function receiverCard(receivers) {
  return card(
    "Receivers",
    receivers.map(({ name, error }) => error && notice("error", `${name} is failing: ${error}`)),
    table(
      ["Receiver", "Type", "Host", "#Delivered", "#Due", "#Dropped"],
      receivers.map(({ name, type, url, delivered, pending, dropped }) => [
        name,
        type,
        // The rest of an address is often its secret, and this page may be on a wall.
        /^\w+:\/\/(?:[^/?#]*@)?([^/?#]*)/.exec(url)?.[1] ?? "–",
        exact(delivered),
        exact(pending),
        h("span", { class: dropped > 0 && "bad" }, exact(dropped)),
      ]),
    ),
  );
}
