// @ts-check
// Tells the person things. Notices float over the page, so that none moves a button.
import { ApiError } from "./api.js";
import { button, byId, h, swap } from "./dom.js";
import { brief } from "./text.js";

/** @param {unknown} error */
export function explain(error) {
  const parts = error instanceof ApiError ? [error.message, error.hint] : [String(error)];
  return parts.filter(Boolean).map((part) => brief(part[0].toUpperCase() + part.slice(1), 600).replace(/\.?$/, ".")).join(" ");
}

let timer = 0;

/** @param {string} message */
export function toast(message, tone = "") {
  swap(byId("toast"), h("p", { class: tone }, message));
  clearTimeout(timer);
  timer = setTimeout(() => swap(byId("toast")), tone ? 12_000 : 4000);
}

/** @param {unknown} error */
export const complain = (error) => toast(explain(error), "bad");

/** For a screen reader alone. @param {string} message */
export const announce = (message) => swap(byId("announcer"), h("p", {}, message));

/** @param {string} message Empty once the server answers again. */
export function offline(message) {
  if (byId("offline").textContent !== message) swap(byId("offline"), message && h("p", { class: "bad" }, message));
}

/**
 * Asks before what cannot be taken back. Leaving the view that asked is a no.
 * @param {string} question @param {Child} detail @param {string} verb @param {AbortSignal} signal @returns {Promise<boolean>}
 */
export function confirmed(question, detail, verb, signal) {
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-labelledby": "question", "aria-describedby": "detail" },
    h("h2", { id: "question" }, question), h("div", { id: "detail" }, detail),
    h("div", { class: "buttons" }, button("Keep it", () => dialog.close()), button(verb, () => dialog.close("yes"), "danger")));
  byId("app").append(dialog);
  dialog.showModal();
  signal.addEventListener("abort", () => dialog.close());
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === "yes" && !signal.aborted);
  }));
}
