// The form that asks for a token.

import { h } from "../shared/dom.js";
import { brand, problem } from "../shared/parts.js";

export const REFUSED = "That token is not accepted. Check that you copied all of it.";

/** Whether it can stand in a header at all. */
export const isToken = (text) => /^[ -~]+$/.test(text);

export function signInForm(message, signIn) {
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(input.value.trim());
  };
  return h(
    "main.door",
    h(
      "form",
      { onsubmit },
      brand(),
      h("h1", "A goal in, a checked deliverable out."),
      h("label.field", "Token", input),
      problem(message),
      h("button.primary", "Sign in"),
      h(
        "p.quiet",
        h("code", "gavel up"),
        " prints a link that signs you in. On a team's server, ask its admin for a token.",
      ),
    ),
  );
}
