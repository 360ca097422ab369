// @ts-check
// Signs in to `cordon console` by its one-time link.
import { ApiError, call } from "./api.js";
import { h } from "./dom.js";
import { explain, toast } from "./notices.js";
import { note } from "./parts.js";
import { session, setSession } from "./session.js";
import { brand } from "./shell.js";

/** Takes a link's secret out of the address, and trades it for a session. It returns false if there is none. */
export function followLink() {
  const [, token] = /^#link=(\w+)/.exec(location.hash) ?? [];
  if (!token) return false;
  history.replaceState(null, "", "#/");
  call("POST", "session", { token, signal: AbortSignal.timeout(30_000) }).then(setSession, (error) => {
    const why = error instanceof ApiError && error.status === 401 ? "That link has been used, or has expired." : explain(error);
    if (session) toast(why, "bad");
    else setSession(null, why);
  });
  return true;
}

/** @param {string} reason Why the last session ended, if one did. */
export const needsLink = (reason) =>
  h("main", { class: "signin" }, brand(),
    h("div", { class: "panel" }, h("h1", {}, "Open a new link"), h("p", { id: "why", role: "alert" }, reason),
      note("Each link signs in one tab. Press Enter where ", h("code", {}, "cordon console"), " runs to get another, or start it again.")));
