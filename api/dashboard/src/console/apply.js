// Applies statements with care: a dry run first, a question if anything would be lost, and a look
// at the node if the reply does not come.

import { ADDRESS_CHANGED } from "../address.js";
import { ApiError, get, QUERY_TIMEOUT_MS, refusal, requestJson } from "../api.js";
import { h, update } from "../dom.js";
import { failure } from "../token.js";
import { notice, openDialog } from "../widgets.js";

/** @typedef {{ results: string[]; losses: string[] }} Report */
/** @typedef {Record<string, string>} Definitions The SQL of each, by a name such as "view pages". */

/**
 * @typedef {object} Change
 * @property {string} sql
 * @property {Definitions} [basedOn] what the statements were written from
 * @property {() => void} applied
 * @property {(error: ApiError) => void} [refused]
 */

export class Applier {
  /** Says how it went. */
  element = h("div", { class: "stack" });
  #button;

  /** @param {HTMLElement} button marked as busy meanwhile; `disabled` would drop the focus */
  constructor(button) {
    this.#button = button;
  }

  /** @param {Change} change */
  apply(change) {
    return this.#whileBusy(change, async () => {
      update(this.element);
      const expected = await dryRun(change.sql);
      let before = await definitions();
      const undone = overwritten(change.basedOn ?? {}, before);
      if (undone.length > 0 || expected.losses.length > 0) {
        if (!(await isConfirmed(expected.losses, undone))) return;
        before = await definitions();
      }
      update(this.element, notice("info", "Applying. A new view or rule is filled first."));
      try {
        // A backfill may take any time.
        const options = { method: "POST", body: change.sql, timeoutMs: null };
        this.#succeed(change, await requestJson("v1/sql", options));
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        if (error.status === 0) return this.#investigate(change, expected, before);
        // A browser sends a request again if its connection breaks, and the second may be refused.
        if (error.status !== 400 || !(await wasApplied(change.sql, expected, before))) throw error;
        this.#succeed(change, expected, "The reply was lost, but the statements were applied.");
      }
    });
  }

  /**
   * @param {Change} change
   * @param {() => Promise<void>} work
   */
  async #whileBusy(change, work) {
    if (this.#button.ariaDisabled) return;
    this.#button.ariaDisabled = "true";
    try {
      await work();
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      update(this.element, failure(error));
      change.refused?.(error);
    } finally {
      this.#button.ariaDisabled = null;
    }
  }

  /**
   * @param {Change} change
   * @param {Report} expected
   * @param {Definitions} before
   */
  async #investigate(change, expected, before) {
    if (await wasApplied(change.sql, expected, before)) {
      const remark = "The reply was lost, but the statements were applied.";
      return this.#succeed(change, expected, remark);
    }
    const onclick = () =>
      this.#whileBusy(change, () => this.#investigate(change, expected, before));
    const text =
      "No reply came, so the statements may have been applied, or may still be. " +
      "The node's definitions show no sign of them so far. Look before you apply them again.";
    update(
      this.element,
      notice("warning", h("span", {}, text), h("button", { onclick }, "Check again")),
    );
  }

  /**
   * @param {Change} change
   * @param {Report} report
   * @param {string} [remark]
   */
  #succeed({ sql, applied }, { results, losses }, remark) {
    update(
      this.element,
      remark && notice("info", remark),
      notice("info", h("pre", { class: "good" }, results.join("\n"))),
      losses.length > 0 && notice("warning", h("pre", {}, losses.join("\n"))),
      h("details", {}, h("summary", {}, "What was applied"), h("pre", {}, sql)),
    );
    applied();
    dispatchEvent(new Event(ADDRESS_CHANGED));
  }
}

/**
 * @param {string} body
 * @returns {Promise<Report>}
 */
function dryRun(body) {
  return requestJson("v1/sql?dry_run=true", { method: "POST", body, timeoutMs: QUERY_TIMEOUT_MS });
}

/** @returns {Promise<Definitions>} */
async function definitions() {
  /** @type {NodeStatus} */
  const { streams, views, rules, alerts = [] } = await get("v1/status");
  const kinds = Object.entries({ stream: streams, view: views, rule: rules, alert: alerts });
  return Object.fromEntries(
    kinds.flatMap(([kind, objects]) => objects.map(({ name, sql }) => [`${kind} ${name}`, sql])),
  );
}

/**
 * A sentence for each definition that someone has changed since it was put in the editor.
 * @param {Definitions} basedOn
 * @param {Definitions} present
 */
function overwritten(basedOn, present) {
  return Object.keys(basedOn)
    .filter((name) => present[name] !== basedOn[name])
    .map((name) => ({
      text: `The ${name} was ${present[name] ? "changed" : "dropped"} after you began to edit it.`,
      sql: present[name],
    }));
}

/**
 * Statements apply all or none. So they did if the definitions have changed, and the same dry run
 * now gives another answer. False means only that nothing shows it.
 * @param {string} sql
 * @param {Report} expected
 * @param {Definitions} before
 */
async function wasApplied(sql, expected, before) {
  try {
    const again = await dryRun(sql).catch(refusal);
    const differs =
      again instanceof ApiError
        ? again.status === 400
        : String(again.results) !== String(expected.results);
    return differs && JSON.stringify(await definitions()) !== JSON.stringify(before);
  } catch (error) {
    if (error instanceof ApiError) return false;
    throw error;
  }
}

/**
 * @param {string[]} losses
 * @param {ReturnType<typeof overwritten>} undone
 * @returns {Promise<boolean>}
 */
function isConfirmed(losses, undone) {
  const dialog = openDialog(
    losses.length ? "This destroys history" : "This undoes another change",
    undone.map(({ text, sql }) => [
      notice("warning", text),
      sql && h("details", { open: true }, h("summary", {}, "It now reads"), h("pre", {}, sql)),
    ]),
    losses.map((loss) => notice("error", loss)),
    losses.length > 0 && h("p", {}, "It cannot be brought back."),
    h(
      "form",
      { method: "dialog" },
      h("button", { autofocus: true }, "Cancel"),
      h("button", { class: "danger", value: "apply" }, "Apply anyway"),
    ),
  );
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "apply"));
  });
}
