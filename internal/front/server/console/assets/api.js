// @ts-check
// Calls the API.
import { personal, session, setSession } from "./session.js";

export class ApiError extends Error {
  /** @param {number} status Zero if no answer came. @param {Refusal} refusal */
  constructor(status, { message, hint = "" }) {
    super(message);
    this.status = status;
    this.hint = hint;
  }
}

let skew = 0;

/** The time by the server's clock, which is the one that requests expire by. */
export const now = () => Date.now() + skew;

/** @typedef {{body?: object, signal?: AbortSignal, token?: string}} Options */

/** Returns an answer of success, and ends a session that the server no longer knows. @param {string} method @param {string} route @param {Options} options */
export async function send(method, route, { body, signal, token } = {}) {
  const used = session;
  const headers = { Authorization: token ? `Bearer ${token}` : `Session ${used?.session}` };
  const response = await fetch(`v1/${route}`, { method, headers, signal, body: JSON.stringify(body), redirect: "error" }).catch(() => {
    throw new ApiError(0, { message: "the server did not answer", hint: "check the connection, and whether it was done" });
  });
  const ahead = Date.parse(response.headers.get("Date") ?? "") - Date.now();
  skew = Math.abs(ahead) > 3000 ? ahead : 0;
  if (response.ok) return response;
  if (response.status === 401 && !token && used && used === session) {
    const expired = Date.parse(used.expires) <= now() + 3000;
    const ended = personal ? "Your session has ended." : "Your session was ended, or its token was revoked. Sign in again.";
    setSession(null, expired ? "Your session has expired. Sign in again." : ended);
  }
  const answer = await response.json().catch(() => null);
  throw new ApiError(response.status, answer?.error ?? { message: `the server answered ${response.status}` });
}

/** @param {string} method @param {string} route @param {Options} [options] @returns {Promise<any>} */
export async function call(method, route, options) {
  const response = await send(method, route, options);
  return response.status === 204 ? null : response.json();
}

/** Gives up on a server that has gone silent. @param {string} route @param {AbortSignal} signal */
export const get = (route, signal, timeout = 60_000) => call("GET", route, { signal: AbortSignal.any([signal, AbortSignal.timeout(timeout)]) });

/** Yields a route's server-sent events. EventSource cannot send a header. @param {string} route @param {AbortSignal} signal */
export async function* events(route, signal) {
  const { body } = await send("GET", route, { signal });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = ""; reader; ) {
    const { done, value } = await reader.read();
    if (done) return;
    const blocks = (pending + value).split("\n\n");
    pending = blocks.pop() ?? "";
    for (const block of blocks) {
      const fields = Object.fromEntries(block.split("\n").map((row) => [row.slice(0, row.indexOf(":")), row.slice(row.indexOf(":") + 2)]));
      if (fields.event) yield { name: fields.event, id: Number(fields.id ?? 0), data: JSON.parse(fields.data) };
    }
  }
}

/** @param {number} ms @returns {Promise<void>} */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
