// @ts-check
// Keeps the session, for this tab alone. Unlike a cookie, it does not reach other ports of this host.

/** True under `cordon console`, where a workspace is named by its path. */
export const personal = document.documentElement.hasAttribute("data-personal");

const key = "cordon.session";

/** @returns {Session | null} */
function stored() {
  try {
    return JSON.parse(sessionStorage.getItem(key) ?? "null");
  } catch {
    return null;
  }
}

export let session = stored();

/** @type {(reason: string) => void} */
let changed = () => {};

/** @param {typeof changed} listener It gets the reason, if a session has ended. */
export function onSession(listener) {
  changed = listener;
}

/** @param {Session | null} next */
export function setSession(next, reason = "") {
  session = next;
  try {
    if (next) sessionStorage.setItem(key, JSON.stringify(next));
    else sessionStorage.removeItem(key);
  } catch {
    // Where storage is turned off, the session lasts until the page is loaded again.
  }
  changed(reason);
}

/** This only chooses what to show. The server decides. */
export const mayApprove = () => session?.token.role === "approver" || session?.token.role === "admin";
