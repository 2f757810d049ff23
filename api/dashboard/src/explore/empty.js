// What a view's page says in place of numbers, with advice that fits the cause.

import { address, freshLink, link } from "../address.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { isCustomer } from "../identity.js";
import { tailCommand } from "../welcome.js";
import { card, command, notice, placeholder } from "../widgets.js";
import { consoleLink } from "./origin.js";

/**
 * The address names no view that there is.
 * @param {View[]} views
 */
export function noView(views) {
  const [view, stream] = [address().get("view"), address().get("stream")];
  const way = views.length > 0 && h("a", { href: freshLink({}) }, "Open another");
  if (view !== null) return notice("warning", `There is no view "${view}".`, way);
  if (isCustomer()) return notice("info", "There is nothing to show yet.");
  const text = `No view reads "${stream}" yet. Under cougar watch, one comes with the log's first lines.`;
  return notice("info", text, way);
}

/**
 * The view has never counted an event.
 * @param {import("./origin.js").Origin} origin
 */
export function noEvents({ rule, streams: [stream] }) {
  if (rule) return waitingForRule(rule);
  if (!stream) return card("Waiting for events", h("p", {}, "This page fills as they come."));
  const { accepted, rejected, topic } = stream;
  const name = h("code", {}, stream.name);
  if (accepted > 0) {
    return card(
      "Nothing counted yet",
      h(
        "p",
        {},
        ["The stream ", name, ` has had ${counted(accepted, "event")}, and this view has none. `],
        "Its WHERE, a join or its retention may leave them out, or they came before it was made. ",
        [consoleLink(stream, "The console"), " has its definition."],
      ),
    );
  }
  if (rejected > 0) {
    const why = [consoleLink(stream, "The console"), " shows why."];
    return card("Every line was rejected", h("p", {}, "No line has fitted ", name, ". ", why));
  }
  const hasSender = topic || stream.sources > 0;
  return card(
    "Waiting for events",
    h(
      "p",
      {},
      ["This page fills as soon as lines reach the stream ", name, ". "],
      topic ? `It reads the topic ${topic.name}. ` : hasSender && "It has a sender already. ",
      [consoleLink(stream, "The console"), " shows what becomes of them."],
    ),
    !hasSender && [
      h("p", {}, "If cougar watch follows the log, there is nothing to do. Otherwise, send it:"),
      command(tailCommand(stream.name)),
    ],
  );
}

/** @param {Rule} rule */
function waitingForRule({ name, state, events, emitted }) {
  const toRule = h("a", { href: freshLink({ page: "rules", rule: name }) }, name);
  const progress = `has read ${counted(events, "event")} and emitted ${counted(emitted, "row")}`;
  return card(
    "Waiting for events",
    h(
      "p",
      {},
      ["This view counts the rows of the rule ", toRule, ", which "],
      state === "running" ? `${progress}.` : "has stopped.",
    ),
  );
}

/**
 * The view has events, but not in this range and under these filters.
 * @param {import("./scene.js").Scene} scene
 */
export function noneInRange({ scope, period }) {
  const all = { class: "button", href: link({ range: "all", from: null, to: null, step: null }) };
  return h(
    "section",
    { class: "card" },
    placeholder(
      scope.where ? "No events match these filters in this range." : "No events in this range.",
      period.range !== "all" && h("a", all, "Show all the data"),
    ),
  );
}
