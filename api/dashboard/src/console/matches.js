// A rule's latest rows, as they arrive. This is the only connection that the page holds open.

import { parseJson, request } from "../api.js";
import { h, update } from "../dom.js";
import { rowTable } from "../sql/rows.js";
import { notice, placeholder } from "../widgets.js";

const MAX_ROWS = 50;
/** A busy rule emits faster than anyone reads. */
const REDRAW_MS = 250;

export class Matches {
  element = h("div", { class: "stack" });
  /** @type {Rule | undefined} */
  #rule;
  /** Newest first. @type {Row[]} */
  #rows = [];
  #problem = "";
  /** @type {AbortController | undefined} */
  #connection;
  #isDrawDue = false;

  /**
   * Connects, unless it is following this rule already.
   * @param {Rule} rule
   */
  follow(rule) {
    // A rule that is dropped and made again has the same name and SQL, but another id.
    const isSame = rule.id === this.#rule?.id && rule.sql === this.#rule.sql;
    if (this.#connection && isSame) return;
    this.stop();
    const connection = (this.#connection = new AbortController());
    [this.#rule, this.#rows] = [rule, []];
    if (!isSame) update(this.element);
    this.#read(rule, connection.signal)
      .catch((error) => connection.signal.aborted || (this.#problem = error.message))
      .finally(() => {
        if (this.#connection === connection) this.#connection = undefined;
        this.#drawSoon();
      });
  }

  stop() {
    this.#connection?.abort();
    this.#connection = undefined;
  }

  /**
   * @param {Rule} rule
   * @param {AbortSignal} signal
   */
  async #read({ name }, signal) {
    const path = `v1/subscribe/${encodeURIComponent(name)}?recent=${MAX_ROWS}`;
    const reply = await request(path, { signal }, async (reply) => reply);
    this.#problem = "";
    this.#drawSoon();
    for await (const { kind, data } of events(reply)) {
      if (signal.aborted) return;
      if (kind) this.#problem = data.error?.message ?? kind;
      else this.#rows = [data, ...this.#rows.slice(0, MAX_ROWS - 1)];
      this.#drawSoon();
    }
  }

  #drawSoon() {
    if (this.#isDrawDue) return;
    this.#isDrawDue = true;
    setTimeout(() => {
      this.#isDrawDue = false;
      this.#draw();
    }, REDRAW_MS);
  }

  #draw() {
    update(
      this.element,
      this.#problem !== "" && notice("warning", this.#problem),
      this.#rows.length
        ? rowTable(this.#rule?.columns ?? [], this.#rows)
        : placeholder("None yet. Matches appear here as they happen."),
    );
  }
}

/**
 * The server-sent events of a reply. `EventSource` cannot send a token.
 * @param {Response} reply
 */
async function* events({ body }) {
  const reader = /** @type {ReadableStream} */ (body)
    .pipeThrough(new TextDecoderStream())
    .getReader();
  let rest = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const messages = (rest + piece.value).split("\n\n");
    rest = messages.pop() ?? "";
    for (const lines of messages.map((message) => message.split("\n"))) {
      const [kind, data] = ["event:", "data:"].map((field) =>
        lines
          .find((line) => line.startsWith(field))
          ?.slice(field.length)
          .trim(),
      );
      if (data) yield { kind, data: parseJson(data) };
    }
  }
}
