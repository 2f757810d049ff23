// Asks for a token.

import { ADDRESS_CHANGED } from "./address.js";
import { setToken, token } from "./api.js";
import { h } from "./dom.js";
import { notice, openDialog } from "./widgets.js";

/** @param {string} [cause] why the present token will not do */
export function askForToken(cause) {
  if (document.querySelector("dialog #token")) return;
  const field = h("input", {
    id: "token",
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "off",
    pattern: "\\s*[!-~]+\\s*",
    title: "One token, without its role",
  });
  /** @param {string | null} value */
  const use = (value) => {
    setToken(value);
    dialog.close();
    dialog.remove();
    dispatchEvent(new Event(ADDRESS_CHANGED));
  };
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    use(field.value.trim());
  };
  const dialog = openDialog(
    "This node needs a token",
    h(
      "p",
      {},
      "A read token shows the dashboard. An admin token also opens the whole console. ",
      "It is kept until this tab closes.",
    ),
    cause && token() ? notice("error", cause) : null,
    h(
      "form",
      { onsubmit },
      h("label", {}, "Token", field),
      h("button", { class: "primary" }, "Use it"),
      token() && h("button", { type: "button", onclick: () => use(null) }, "Forget mine"),
    ),
  );
}

/**
 * In place of a part that the token's role may not see.
 * @param {string} cause
 */
export function needsRole(cause) {
  const button = h("button", { onclick: () => askForToken() }, "Use another token");
  return notice("info", h("span", {}, cause), button);
}
