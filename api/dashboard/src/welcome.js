// What a node with no views shows: the ways to get one.

import { freshLink } from "./address.js";
import { get } from "./api.js";
import { invitation } from "./console/editor.js";
import { h, update } from "./dom.js";
import { countExample } from "./examples.js";
import { counted } from "./format.js";
import { identity } from "./identity.js";
import { card, command, shellWord } from "./widgets.js";

/** The flags that aim a client command at this node. */
function clientFlags() {
  const url = new URL(".", location.href).href.replace(/\/$/, "");
  const flag = url === "http://127.0.0.1:7878" ? "" : ` --url ${shellWord(url)}`;
  return flag + (identity()?.tokens ? " --token-file token" : "");
}

/** @param {string} stream */
export function tailCommand(stream) {
  return `cougar tail${clientFlags()} --stream ${shellWord(stream)} access.log`;
}

/** @implements {Page} */
export class WelcomePage {
  element = h("div", { class: "welcome stack" });

  /**
   * @param {View[]} views
   * @param {AbortSignal} signal
   */
  async refresh(views, signal) {
    /** @type {{ streams: Stream[] }} */
    const { streams } = await get("v1/streams", signal);
    update(
      this.element,
      h("h1", {}, "Welcome to Cougar"),
      streams.length ? firstView(streams, views) : firstStream(),
    );
  }
}

/**
 * @param {Stream[]} streams
 * @param {View[]} views
 */
function firstView(streams, views) {
  const state = `This node has ${counted(streams.length, "stream")}, but no view to chart yet.`;
  return [
    h("p", { class: "lead" }, state),
    invitation(
      "Make a view",
      "A view says what to count, and by which keys. It also counts the events still in the log.",
      countExample(streams[0], { streams, views }),
    ),
  ];
}

function firstStream() {
  const toConsole = { class: "button primary", href: freshLink({ page: "console" }) };
  return [
    h(
      "p",
      { class: "lead" },
      "This node is empty. If ",
      h("code", {}, "cougar watch"),
      " started it, it is waiting for the log's first lines, and this page will fill by itself. ",
      "Otherwise, tell it what your lines look like and what to count.",
    ),
    card(
      "Start from a log file",
      h(
        "p",
        {},
        "Cougar works out the format and suggests views. Apply them, then send the file ",
        "to the stream that they name.",
      ),
      command(
        `cougar infer access.log > access.sql\ncougar sql${clientFlags()} -f access.sql\n${tailCommand("access")}`,
      ),
    ),
    card(
      "Write the SQL yourself",
      h(
        "p",
        {},
        "A stream names the fields of a line. A view says what to count, and by which keys.",
      ),
      h("a", toConsole, "Open the console"),
    ),
    card(
      "Look around first",
      h("p", {}, "The demo is a second node, with two weeks of made-up traffic and more arriving."),
      command("cougar demo --listen 127.0.0.1:7879"),
    ),
  ];
}
