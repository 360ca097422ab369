// @ts-check
// The requests that wait. A card is only ever added at the end, and keeps its size
// until the person clears it, so that no button moves under the pointer.
import { button, enable, h, swap } from "./dom.js";
import { empty, heading } from "./parts.js";
import { requestCard } from "./request.js";
import { mayApprove } from "./session.js";
import { onWaiting } from "./waiting.js";

/** @param {Place} place */
export function approvalsView({ signal }) {
  const about = "What agents ask for beyond their sandbox, oldest first.";
  if (!mayApprove()) {
    const runs = h("a", { href: "#/runs" }, "the history of runs");
    return [heading("Approvals", about), empty("An agent token cannot approve", "Sign in with an approver’s or an admin’s token to see and answer requests. This one can read ", runs, ".")];
  }
  /** @type {Map<string, Awaited<ReturnType<typeof requestCard>> | null>} Null while it is being made. */
  const cards = new Map();
  const stack = h("div", { class: "stack", settled: () => enable(clear, true) });
  const idle = h("div", { class: "idle" }, h("p", { class: "loading" }, "Loading…"));
  const showIdle = () => swap(idle, empty("Nothing is waiting", "A request appears here as soon as an agent asks. The tab’s title keeps count."));
  const clear = button("Clear answered", () => {
    for (const card of stack.querySelectorAll(".settled")) card.remove();
    enable(clear, false);
    showIdle();
  });
  enable(clear, false);

  onWaiting(signal, (requests) => {
    if (!requests.length && idle.querySelector(".loading")) showIdle();
    const waiting = new Set(requests.map((request) => request.id));
    for (const [id, card] of cards) {
      if (waiting.has(id)) {
        card?.tick();
      } else if (card) {
        card.gone();
        if (!card.element.isConnected) cards.delete(id);
      }
    }
    for (const request of requests.filter(({ id }) => !cards.has(id))) {
      cards.set(request.id, null);
      requestCard(request, signal).then((card) => {
        cards.set(request.id, card);
        stack.append(card.element);
        swap(idle);
      });
    }
  });
  return [heading("Approvals", about, clear), stack, idle];
}
