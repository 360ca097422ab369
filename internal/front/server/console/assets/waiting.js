// @ts-check
// Polls for the requests that wait, whichever view is open.
import { ApiError, get, pause } from "./api.js";
import { count } from "./format.js";
import { announce, explain, offline } from "./notices.js";
import { mayApprove } from "./session.js";

/** @type {ApprovalRequest[] | null} */
let waiting = null;
const polled = new EventTarget();

/** Calls back after every poll, and at once if there has been one. @param {AbortSignal} signal @param {(requests: ApprovalRequest[]) => void} listener */
export function onWaiting(signal, listener) {
  polled.addEventListener("poll", () => listener(waiting ?? []), { signal });
  if (waiting) listener(waiting);
}

/** @param {ApprovalRequest[]} requests */
function publish(requests) {
  const known = new Set(waiting?.map((request) => request.id));
  const fresh = requests.filter((request) => !known.has(request.id)).length;
  if (fresh) announce(`${count(fresh, "new request")} for approval. ${requests.length} waiting.`);
  waiting = requests;
  polled.dispatchEvent(new Event("poll"));
}

/** An agent has no requests to see, and polls only to learn that the server or its session is gone. @param {AbortSignal} signal */
export async function watch(signal) {
  signal.addEventListener("abort", () => {
    waiting = null;
    offline("");
  });
  while (!signal.aborted) {
    try {
      const answer = await get(mayApprove() ? "approvals" : "me", signal, 10_000);
      offline("");
      if (mayApprove()) publish(answer ?? []);
    } catch (error) {
      const cause = error instanceof ApiError && error.status ? explain(error) : "The server cannot be reached.";
      if (!signal.aborted) offline(`${cause} What you see may be out of date. Trying again…`);
    }
    await pause(1000);
  }
}
