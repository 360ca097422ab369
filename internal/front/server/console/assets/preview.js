// @ts-check
// A run's preview: its diff, and what can be done with it.
import { call, get } from "./api.js";
import { counts, diff } from "./diff.js";
import { button, enable, h, swap } from "./dom.js";
import { time } from "./format.js";
import { complain, confirmed, toast } from "./notices.js";
import { badge, load, note, panel } from "./parts.js";
import { mayApprove } from "./session.js";
import { runRoute } from "./status.js";
import { brief } from "./text.js";

/** @type {Record<string, [string, string]>} */
const states = { open: ["Not applied", "warn"], applied: ["Applied", "good"], interrupted: ["Interrupted", "bad"], gone: ["No longer kept", ""] };

/** @param {Run} run @param {Preview} preview @param {AbortSignal} signal @param {() => unknown} acted */
export function previewPanel(run, preview, signal, acted) {
  const summary = h("p", { class: "summary" }), body = h("div");

  let state = "gone";

  /** The server refuses if the preview has left the state that was shown. @param {string} action @param {string} done */
  async function act(action, done, seen = state) {
    await call("POST", runRoute(run.id, `/${action}`), { body: { state: seen } }).then(() => toast(done), complain);
    await Promise.all([refresh(), acted()]);
  }
  // All three keep their places, so that a second click cannot undo the first.
  const apply = button("Apply", () => act("apply", "The changes were applied."), "primary apply");
  const undo = button("Undo", () => act("undo", "The changes were taken back."), "undo");
  const discard = button("Discard", async () => {
    const seen = state;
    const detail = seen === "open" ? "Its changes are not applied, and will be lost." : "The changes that were applied stay, and can no longer be undone.";
    if (await confirmed("Discard this preview?", detail, "Discard")) await act("discard", "The preview was discarded.", seen);
  }, "discard");

  const refresh = () => load(body, async () => {
    for (const each of [apply, undo, discard]) enable(each, false);
    /** @type {KeptPreview[] | null} */
    const all = await get("previews", signal);
    const kept = all?.find((each) => each.run === run.id);
    state = kept?.state ?? "gone";
    swap(summary, badge(...(states[state] ?? [brief(state), ""])), " ", counts(preview), kept?.expires && h("span", { class: "note" }, " · kept until ", time(kept.expires)));
    if (!kept) return note("It was discarded or has expired, so there is no diff to show.");
    enable(discard, true);
    const changes = await get(runRoute(run.id, "/diff"), signal);
    enable(apply, mayApprove() && state !== "applied");
    enable(undo, mayApprove() && state !== "open");
    return diff(changes, run.workspace);
  });

  if (!preview.expires) return panel("Preview", note("The run left no changes to apply."));
  refresh();
  return panel("Preview", h("div", { class: "toolbar" }, summary, h("div", { class: "buttons" }, apply, undo, discard)),
    !mayApprove() && note("An agent token cannot apply or undo a preview here."), body);
}
