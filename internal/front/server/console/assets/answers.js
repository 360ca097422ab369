// @ts-check
// The buttons of a request, and what takes their place.
import { ApiError, call } from "./api.js";
import { button, enable, h, rest, select } from "./dom.js";
import { announce, complain, toast } from "./notices.js";

/** A card can appear under a click that was meant for something else, so its buttons wait this long. */
const armedAfter = 600;

/** @type {Record<string, string>} */
const verbs = { apply: "Approve and apply", undo: "Approve and undo" };
const spans = { 0: "This run only", 900: "Workspace, 15 min", 3600: "Workspace, 1 hour", 28800: "Workspace, 8 hours", 604800: "Workspace, 7 days" };

/** @param {ApprovalRequest} request @param {HTMLElement} card */
export function answers(request, card) {
  let sending = false;
  const span = select({ change: () => (approve.textContent = span.value === "0" ? "Approve once" : "Approve and keep") }, spans, "0");
  const approve = button(verbs[request.kind] ?? "Approve once", () => say(true), "primary approve");
  const buttons = [approve, ...(request.exact ? [button("Only the exact grant", () => say(true, true), "exact")] : []), button("Deny", () => say(false), "deny")];
  const controls = h("div", { class: "buttons" }, request.grant && h("label", {}, "Grant for", span), buttons);
  const outcome = h("p", { class: "outcome" });

  /** @param {boolean} on */
  const arm = (on) => buttons.forEach((each) => enable(each, on));
  arm(false);
  setTimeout(arm, armedAfter, true);

  /** The buttons keep their room, so nothing below moves. @param {string} text */
  function settle(text, tone = "") {
    if (card.classList.contains("settled")) return;
    const focused = controls.contains(document.activeElement);
    outcome.textContent = text;
    outcome.className = `outcome ${tone}`;
    card.classList.add("settled");
    if (focused) rest(outcome);
    else if (tone) announce(text);
    card.dispatchEvent(new Event("settled", { bubbles: true }));
  }

  /** @param {boolean} yes */
  async function say(yes, exact = false) {
    if (yes && card.querySelector(".vital .more")) {
      return toast("Part of this request is folded. Show all of it before you approve.", "bad");
    }
    const seconds = Number(span.value);
    const approved = `Approved${exact ? " with the exact grant" : ""}${seconds ? ", and kept for the workspace" : ", once"}.`;
    sending = true;
    arm(false);
    try {
      await call("POST", `approvals/${encodeURIComponent(request.id)}/${yes ? "approve" : "deny"}`, { body: yes ? { exact, for_seconds: seconds } : {} });
      settle(yes ? approved : "Denied.", yes ? "good" : "bad");
    } catch (error) {
      if (error instanceof ApiError && error.status === 404) settle("Too late: it was answered, withdrawn or had expired.", "bad");
      else complain(error);
    }
    sending = false;
    arm(true);
  }

  /** A poll can miss the request before the answer to our own call arrives. @param {string} why */
  const gone = (why) => sending || settle(why);
  return { element: h("footer", {}, controls, outcome), gone };
}
