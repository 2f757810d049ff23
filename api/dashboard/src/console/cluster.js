// A cluster's nodes, and who owns each partition.

import { h } from "../dom.js";
import { ago, duration, exact } from "../format.js";
import { card, notice, table } from "../widgets.js";

/** @param {Cluster} cluster */
export function clusterCard({ name, node, problems, warnings, nodes, partitions }) {
  return card(
    `Cluster ${name}`,
    problems.map((problem) => notice("error", problem)),
    warnings.map((warning) => notice("warning", warning)),
    table(
      ["Node", "State", "Partitions", "Version", "#Started"],
      nodes.map((each) => [
        [each.url, each.url === node && h("span", { class: "muted" }, " (this one)")],
        state(each.state),
        each.partitions.join(", ") || "–",
        each.version,
        ago(each.started),
      ]),
    ),
    table(
      ["Partition", "Owner", "State", "#Position", "#Lag, in records", "#Checkpoint age"],
      partitions.map((each) => [
        each.partition,
        each.owner ?? "–",
        [state(each.state), each.problem && h("p", { class: "bad" }, each.problem)],
        exact(each.position),
        exact(each.lag),
        each.checkpoint_age_seconds === null ? "–" : duration(each.checkpoint_age_seconds),
      ]),
    ),
  );
}

/** @param {string} text */
function state(text) {
  return h("span", { class: text === "serving" ? "good" : "bad" }, text);
}
