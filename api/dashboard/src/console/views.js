// The views, each with the way to change it.

import { freshLink } from "../address.js";
import { h } from "../dom.js";
import { bytes, exact, span } from "../format.js";
import { card, table } from "../widgets.js";
import { editButton } from "./editor.js";

/** @param {View[]} views */
export function viewCard(views) {
  return (
    views.length > 0 &&
    card(
      "Views",
      table(
        [
          "View",
          "Reads",
          "Keys",
          "Bucket",
          "Retention",
          "Data, in UTC",
          "#Stored",
          "#Rows",
          "#In memory",
          "#Cut values",
          "#",
        ],
        views.map((view) => [
          h("a", { href: freshLink({ view: view.name }) }, view.name),
          view.stream,
          view.keys.map(({ name }) => name).join(", ") || "–",
          span(view.bucket_seconds),
          view.retention_seconds ? span(view.retention_seconds) : "forever",
          view.data_from
            ? `${view.data_from.slice(0, 10)} to ${view.data_to?.slice(0, 10)}`
            : "none yet",
          bytes(view.stored_bytes),
          exact(view.stored_rows),
          bytes(view.memory_bytes),
          exact(view.truncated),
          editButton("view", view),
        ]),
      ),
    )
  );
}
