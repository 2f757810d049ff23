// What a node with no views shows: the ways to get one.

import { freshLink } from "./address.js";
import { get, token } from "./api.js";
import { h, update } from "./dom.js";
import { counted } from "./format.js";
import { card, command, shellWord } from "./widgets.js";

/** The flags that aim a client command at this node. */
function clientFlags() {
  const url = new URL(".", location.href).href.replace(/\/$/, "");
  const flag = url === "http://127.0.0.1:7878" ? "" : ` --url ${shellWord(url)}`;
  return flag + (token() ? " --token-file token" : "");
}

/** @param {string} stream */
export function tailCommand(stream) {
  return `cougar tail${clientFlags()} --stream ${shellWord(stream)} access.log`;
}

/** @implements {Page} */
export class WelcomePage {
  element = h("div", { class: "welcome stack" });

  /**
   * @param {View[]} _views
   * @param {AbortSignal} signal
   */
  async refresh(_views, signal) {
    /** @type {{ streams: Stream[] }} */
    const { streams } = await get("v1/streams", signal);
    const toConsole = { class: "button primary", href: freshLink({ page: "console" }) };
    const state = streams.length
      ? `This node has ${counted(streams.length, "stream")}, but no view to chart yet.`
      : "This node is empty. Tell it what your lines look like and what to count, and charts appear here.";
    update(
      this.element,
      h("h1", {}, "Welcome to Cougar"),
      h("p", { class: "lead" }, state),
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
        h(
          "p",
          {},
          "The demo is a second node, with two weeks of made-up traffic and more arriving.",
        ),
        command("cougar demo --listen 127.0.0.1:7879"),
      ),
    );
  }
}
