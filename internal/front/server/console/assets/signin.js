// @ts-check
// Trades a token for a session. The token is not kept.
import { ApiError, call } from "./api.js";
import { h } from "./dom.js";
import { explain } from "./notices.js";
import { note } from "./parts.js";
import { setSession } from "./session.js";
import { brand } from "./shell.js";

/** @param {string} reason Why the last session ended, if one did. */
export function signIn(reason) {
  const input = h("input", { id: "token", type: "password", required: true, autocomplete: "off", spellcheck: "false", "aria-describedby": "why" });
  const why = h("p", { id: "why", role: "alert" }, reason);
  let sending = false;

  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    if (sending) return;
    const token = input.value.trim();
    sending = true;
    why.textContent = "";
    try {
      if (!/^[!-~]{1,500}$/.test(token)) throw new ApiError(0, { message: "that is not a token", hint: "paste all of it, and nothing else" });
      setSession(await call("POST", "session", { token }));
    } catch (error) {
      why.textContent = error instanceof ApiError && error.status === 401 ? "That token is unknown, expired or revoked." : explain(error);
      input.ariaInvalid = "true";
      input.focus();
      input.select();
    }
    sending = false;
  }

  return h("main", { class: "signin" }, brand(),
    h("form", { class: "panel", submit },
      h("h1", {}, "Sign in"), note("Answer your agents’ requests, and see what they ran."),
      h("label", {}, "Token", input), why, h("button", { class: "primary" }, "Sign in")),
    note("An operator makes a token with", h("br"), h("code", {}, "cordon token create ", h("span", { class: "flags" }, "--tenant NAME --role approver"))));
}
