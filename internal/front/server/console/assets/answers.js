// @ts-check
// The buttons of a request, and what takes their place.
import { ApiError, call, get } from "./api.js";
import { button, enable, h, rest, select, swap } from "./dom.js";
import { announce, complain, toast } from "./notices.js";
import { describeOutcome } from "./outcome.js";
import { runRoute } from "./status.js";

/** A card can appear under a click that was meant for something else, so its buttons wait this long. */
const armedAfter = 600;
/** How long the server may stay silent. Sending an answer again is safe, as only the first counts. */
const timeout = 8000;

/** @type {Record<string, string>} */
const verbs = { apply: "Approve and apply", undo: "Approve and undo" };
const spans = { 0: "This run only", 900: "Workspace, 15 min", 3600: "Workspace, 1 hour", 28800: "Workspace, 8 hours", 604800: "Workspace, 7 days" };

/** @param {ApprovalRequest} request @param {HTMLElement} card @param {AbortSignal} signal */
export function answers(request, card, signal) {
  let sending = false, asking = false, final = false, shown = "", arming = 0;
  const span = select({ change: () => (approve.textContent = span.value === "0" ? "Approve once" : "Approve and keep") }, spans, "0");
  const approve = button(verbs[request.kind] ?? "Approve once", () => say(true), "primary approve");
  const buttons = [approve, ...(request.exact ? [button("Only the exact grant", () => say(true, true), "exact")] : []), button("Deny", () => say(false), "deny")];
  const controls = h("div", { class: "buttons" }, request.grant && h("label", {}, "Grant for", span), buttons);
  const outcome = h("div", { class: "outcome" });

  /** @param {boolean} on */
  const arm = (on) => buttons.forEach((each) => enable(each, on && !sending));
  function appear() {
    arm(false);
    clearTimeout(arming);
    arming = setTimeout(arm, armedAfter, true);
  }

  /** The buttons keep their room, so nothing below moves. @param {{tone: string, content: Child}} said */
  function settle({ tone, content }) {
    const focused = controls.contains(document.activeElement);
    swap(outcome, content);
    outcome.className = `outcome ${tone}`;
    card.classList.add("settled");
    if (focused) rest(outcome);
    else announce(outcome.textContent ?? "");
    card.dispatchEvent(new Event("settled", { bubbles: true }));
  }

  /** Only the server knows whether an answer counted, and what came of it. */
  async function askServer() {
    if (asking || final) return;
    asking = true;
    /** @type {Outcome | null} */
    const o = await get(runRoute(request.run, `/approvals/${encodeURIComponent(request.id)}`), signal, timeout).catch(() => null); // the next poll asks again
    asking = false;
    if (!o || o.state === "waiting" || JSON.stringify(o) === shown) return;
    shown = JSON.stringify(o);
    final = o.final;
    settle(describeOutcome(o, request.kind));
  }

  /** @param {boolean} yes */
  async function say(yes, exact = false) {
    if (yes && card.querySelector(".vital .more")) {
      return toast("Part of this request is folded. Show all of it before you approve.", "bad");
    }
    sending = true;
    arm(false);
    const body = yes ? { exact, for_seconds: Number(span.value) } : {};
    const failure = await call("POST", `approvals/${encodeURIComponent(request.id)}/${yes ? "approve" : "deny"}`, { body, signal: AbortSignal.timeout(timeout) })
      .then(() => null, (error) => error);
    await askServer();
    const refused = failure instanceof ApiError && failure.status > 0;
    if (refused && failure.status === 404) toast("Your answer came too late, and did not count.", "bad");
    else if (refused) complain(failure);
    else if (failure && !shown) toast("The server did not confirm your answer. You can send it again.", "bad");
    else if (!shown) settle({ tone: "", content: h("p", {}, "The server has your answer.") });
    sending = false;
    arm(true);
  }

  return { element: h("footer", {}, controls, outcome), askServer, appear };
}
