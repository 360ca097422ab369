// @ts-check
// The requests that wait. While the view is open a card is only ever added after the others that
// have buttons, and keeps its size until the person clears it, so that no button moves under the pointer.
import { button, enable, h, swap } from "./dom.js";
import { empty, heading } from "./parts.js";
import { requestCard } from "./request.js";
import { mayApprove } from "./session.js";
import { onWaiting } from "./waiting.js";

const mostAnswered = 50;

/** Returns the view. Its cards last as long as the session does. @param {AbortSignal} signedIn */
export function approvalsView(signedIn) {
  const about = "What agents ask for beyond their sandbox, oldest first.";
  /** @type {Map<string, Awaited<ReturnType<typeof requestCard>> | null>} Null while it is being made. */
  const cards = new Map();
  const stack = h("div", { class: "stack", settled: () => enable(clear, true) });
  const earlier = h("div", { class: "stack earlier" });
  const idle = h("div", { class: "idle" }, h("p", { class: "loading" }, "Loading…"));
  const showIdle = () => swap(idle, empty("Nothing is waiting", "A request appears here as soon as an agent asks. The tab’s title keeps count."));
  const clear = button("Clear answered", () => {
    for (const card of [...stack.querySelectorAll(".settled"), ...earlier.children]) card.remove();
    enable(clear, false);
  });
  enable(clear, false);

  /** @param {ApprovalRequest[]} requests */
  function update(requests) {
    if (!requests.length && idle.querySelector(".loading")) showIdle();
    const waiting = new Set(requests.map((request) => request.id));
    for (const [id, card] of cards) {
      if (waiting.has(id)) card?.tick();
      else if (card?.element.parentElement) card.askServer();
      else if (card) cards.delete(id);
    }
    for (const request of requests.filter(({ id }) => !cards.has(id))) {
      cards.set(request.id, null);
      requestCard(request, signedIn).then((card) => {
        cards.set(request.id, card);
        stack.append(card.element);
        card.appear();
        showIdle();
      });
    }
  }

  /** @param {Place} place */
  return ({ signal }) => {
    if (!mayApprove()) {
      const runs = h("a", { href: "#/runs" }, "the history of runs");
      return [heading("Approvals", about), empty("An agent token cannot approve", "Sign in with an approver’s or an admin’s token to see and answer requests. This one can read ", runs, ".")];
    }
    for (const card of stack.querySelectorAll(".settled")) earlier.prepend(card);
    for (const card of [...earlier.children].slice(mostAnswered)) card.remove();
    for (const card of cards.values()) card?.appear();
    onWaiting(signal, update);
    return [heading("Approvals", about, clear), stack, idle, earlier];
  };
}
