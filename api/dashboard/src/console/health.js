// The node's vital signs.

import { h } from "../dom.js";
import { bytes, counted, duration, exact, percent } from "../format.js";
import { notice } from "../widgets.js";

/** @import {Child} from "../dom.js" */

/** @param {NodeStatus} status */
export function health({
  refusing,
  checkpoint,
  store,
  memory,
  log,
  shard_events,
  ingest_latency,
  query_latency,
}) {
  /** @type {[string, number][]} */
  const uses = [
    ["tables", memory.tables_bytes],
    ["cache", memory.cache_bytes],
    ["requests", memory.requests_bytes],
    ["queries", memory.queries_bytes],
  ];
  const used = uses.reduce((sum, [, size]) => sum + size, 0);
  return [
    refusing && notice("error", `Ingest is refused: ${refusing}`),
    store.error && notice("error", `The store is failing: ${store.error}`),
    h(
      "div",
      { class: "vitals" },
      vital(
        "Checkpoint age",
        duration(Math.round(checkpoint.age_seconds * 10) / 10),
        `${exact(checkpoint.made)} made, ${exact(checkpoint.failed)} failed; the last wrote ${bytes(checkpoint.last_bytes)}`,
      ),
      vital(
        "Store",
        h("span", { class: store.error ? "bad" : "good" }, store.error ? "Failing" : "Healthy"),
        `${store.location}: ${bytes(store.bytes)} in ${counted(store.segments, "segment")}`,
      ),
      vital(
        "Memory",
        [bytes(used), h("small", {}, ` of ${bytes(memory.limit_bytes)}`)],
        uses.map(([use, size]) => `${use} ${bytes(size)}`).join(", "),
        meter(used / memory.limit_bytes),
      ),
      vital(
        "Log",
        [bytes(log.bytes), h("small", {}, ` of ${bytes(log.limit_bytes)}`)],
        `a restart would replay ${bytes(log.bytes_since_checkpoint)}`,
        meter(log.bytes / log.limit_bytes),
      ),
      shards(shard_events),
      vital(
        "Query time, median",
        query_latency.count ? duration(query_latency.p50_seconds) : "–",
        [slowest("queries", query_latency), slowest("ingest", ingest_latency)]
          .filter(Boolean)
          .join(", "),
      ),
    ),
  ];
}

/**
 * @param {string} kind
 * @param {Latency} latency
 */
function slowest(kind, { count, p99_seconds }) {
  return count > 0 && `p99 of ${kind} ${duration(p99_seconds)}`;
}

/** @param {number[]} events */
function shards(events) {
  const [total, busiest] = [events.reduce((sum, count) => sum + count, 0), Math.max(...events)];
  const columns = events.map((count, shard) =>
    h("i", {
      title: `Shard ${shard}: ${counted(count, "event")}`,
      style: `--size: ${(100 * count) / (busiest || 1)}%`,
    }),
  );
  const note = total
    ? `the busiest has had ${percent(busiest / total)} of the events`
    : "no events since the start";
  return vital(
    "Shard balance",
    counted(events.length, "shard"),
    note,
    h("div", { class: "shards" }, columns),
  );
}

/** @param {number} fraction */
function meter(fraction) {
  return h("div", { class: "meter", style: `--size: ${Math.min(100 * fraction, 100)}%` });
}

/**
 * @param {string} name
 * @param {Child} figure
 * @param {string} note
 * @param {Child} [picture]
 */
function vital(name, figure, note, picture) {
  return h(
    "div",
    { class: "tile" },
    h("span", { class: "name" }, name),
    h("strong", {}, figure),
    picture,
    h("span", { class: "note" }, note),
  );
}
