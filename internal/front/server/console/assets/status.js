// @ts-check
// Names a run, and says how it stands.
import { h } from "./dom.js";
import { badge } from "./parts.js";
import { brief } from "./text.js";

/** @type {Record<string, string>} */
export const statuses = {
  queued: "Queued", running: "Running", exited: "Exited", signaled: "Signaled", timed_out: "Timed out", limit_exceeded: "Over a limit",
  canceled: "Canceled", refused: "Refused", failed: "Cordon failed", lost: "Lost", interrupted: "Interrupted",
};

/** @param {RunState} run */
export const going = (run) => run.status === "queued" || run.status === "running";

/** @param {RunState} run */
export function status(run) {
  if (run.status === "exited") return badge(`Exit ${run.exit_code}`, run.exit_code === 0 ? "good" : "bad");
  return badge(statuses[run.status] ?? brief(run.status), going(run) ? "info" : run.status === "canceled" ? "" : "bad");
}

/** @param {RunState} run */
export const standing = (run) => [status(run), " ", run.restricted && badge("Restricted", "warn")];

/** @param {Run} run */
const lastOrder = (run) => run.preview_events?.findLast((e) => e.outcome === "done" && ["apply", "undo"].includes(e.action))?.action;

/** @param {Run} run */
export const marks = (run) => [
  run.restricted && badge("Restricted", "warn"),
  run.previewed && badge(lastOrder(run) === "apply" ? "Applied preview" : "Preview", "info"),
  !run.previewed && lastOrder(run) === "undo" && badge("Undone"),
  run.undo && !run.undo.saved && badge("Not saved", "bad"),
];

/** @param {string} id */
export const runRoute = (id, more = "") => `runs/${encodeURIComponent(id)}${more}`;

/** @param {string} id */
export const runLink = (id) => h("a", { href: `#/${runRoute(id)}` }, h("code", {}, brief(id)));
