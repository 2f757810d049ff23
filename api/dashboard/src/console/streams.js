// Each stream's ledger. One stream at a time is opened, to show its sources and rejected lines.

import { address, link } from "../address.js";
import { ApiError, get, refusal } from "../api.js";
import { h } from "../dom.js";
import { ago, bytes, exact } from "../format.js";
import { failure } from "../token.js";
import { card, notice, placeholder, table } from "../widgets.js";

const MAX_SOURCES = 100;
const TOPIC_SOURCE = /^kafka:.*\/\d+$/;

/** @param {Numeric} count */
const messages = (count) => `${exact(count)} ${Number(count) === 1 ? "message" : "messages"}`;

/**
 * @param {Stream[]} streams
 * @param {AbortSignal} signal
 */
export async function streamCards(streams, signal) {
  const opened = streams.find(({ name }) => name === address().get("stream")) ?? streams.at(0);
  if (!opened) return [card("Streams", placeholder("No streams yet. Define one above."))];
  const ledger = table(
    ["Stream", "#Accepted", "#Rejected", "#Skipped", "#Sources", "#Lag"],
    streams.map(({ name, accepted, rejected, skipped, sources, lag, topic }) => [
      h(
        "a",
        { href: link({ stream: name }), "aria-current": name === opened.name && "true" },
        name,
      ),
      exact(accepted),
      h("span", { class: rejected > 0 && "bad" }, exact(rejected)),
      exact(skipped),
      exact(sources),
      topic ? messages(topic.lag) : bytes(lag),
    ]),
  );
  /** @param {string} route */
  const load = (route) =>
    get(`v1/streams/${encodeURIComponent(opened.name)}/${route}`, signal).then(
      (reply) => reply[route],
      refusal,
    );
  /** @type {[Source[] | ApiError, Reject[] | ApiError]} */
  const [sources, rejects] = await Promise.all([load("sources"), load("rejects")]);
  return [
    card(
      "Streams",
      streams.map(
        ({ name, topic }) => !!topic?.problem && notice("error", `${name}: ${topic.problem}`),
      ),
      ledger,
      Object.entries(opened.nulled).map(([column, count]) =>
        notice("info", `Values of ${column} that did not fit and became NULL: ${exact(count)}`),
      ),
      opened.hints.map((hint) => notice("info", `${opened.name}: ${hint}`)),
      h(
        "details",
        {},
        h("summary", {}, `The definition of ${opened.name}`),
        h("pre", {}, opened.sql),
      ),
    ),
    card(
      `Sources of ${opened.name}`,
      sources instanceof ApiError ? failure(sources) : sourceTable(sources),
    ),
    card(
      `Rejected lines of ${opened.name}`,
      rejects instanceof ApiError
        ? failure(rejects)
        : rejectTable(rejects, sources instanceof ApiError ? [] : sources),
    ),
  ];
}

/** @param {Source[]} sources */
function sourceTable(sources) {
  if (!sources.length)
    return placeholder(
      "No sender has a position. Each file that cougar tail or watch follows gets one.",
    );
  const laggards = sources
    .toSorted((left, right) => Number(right.lag) - Number(left.lag))
    .slice(0, MAX_SOURCES);
  return [
    table(
      ["Source", "#Position", "#Lag", "#Updated"],
      laggards.map(({ id, offset, lag, note, updated }) => [
        [h("bdi", {}, id), fileOf(note) && h("pre", { class: "muted" }, fileOf(note))],
        exact(offset),
        lag === null ? "–" : TOPIC_SOURCE.test(id) ? messages(lag) : bytes(lag),
        ago(updated),
      ]),
    ),
    sources.length > MAX_SOURCES &&
      h("p", { class: "muted" }, `The ${MAX_SOURCES} that lag most, of ${exact(sources.length)}.`),
  ];
}

/**
 * Where `cougar tail` last read a source, whose id is only a hash. Other senders write other notes.
 * @param {string | null} note
 */
function fileOf(note) {
  try {
    const { path } = JSON.parse(note ?? "");
    return typeof path === "string" ? path : null;
  } catch {
    return null;
  }
}

/**
 * @param {Reject[]} rejects
 * @param {Source[]} sources
 */
function rejectTable(rejects, sources) {
  if (!rejects.length) return placeholder("None of late.");
  const notes = new Map(sources.map(({ id, note }) => [id, note]));
  return table(
    ["Reason and line", "Source", "#Arrived"],
    rejects.map(({ time, source, reason, text }) => [
      [h("bdi", {}, reason), h("pre", { class: "muted" }, text)],
      h("bdi", { title: source }, fileOf(notes.get(source ?? "") ?? null) ?? source ?? "–"),
      ago(time),
    ]),
  );
}
