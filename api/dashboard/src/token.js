// Asks for a token.

import { h } from "./dom.js";
import { changeToken, identity, token } from "./identity.js";
import { notice, openDialog } from "./widgets.js";

/** What the token may do, in a word or two. */
export function roleText() {
  return identity()?.signed ? "signed" : identity()?.roles.join(", ");
}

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
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    changeToken(field.value.trim());
  };
  openDialog(
    roleText() ? `Your token: ${roleText()}` : "This node needs a token",
    h(
      "p",
      {},
      "A read token shows the dashboard, an events token single events too, and an admin token ",
      "the whole console. ",
      "It is kept until this tab closes.",
    ),
    cause && token() ? notice("error", cause) : null,
    h(
      "form",
      { onsubmit },
      h("label", {}, "Token", field),
      h("button", { class: "primary" }, "Use it"),
      token() && h("button", { type: "button", onclick: () => changeToken(null) }, "Forget mine"),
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

/**
 * Why a statement was not run.
 * @param {import("./api.js").ApiError} error
 */
export function failure({ isDenial, message }) {
  return isDenial ? needsRole(message) : notice("error", h("pre", {}, message));
}
