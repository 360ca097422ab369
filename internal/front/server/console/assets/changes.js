// @ts-check
// The changes of a preview, a run or a span of runs: the diff, and what can be done with it.
import { ApiError, call, get } from "./api.js";
import { counts, diff } from "./diff.js";
import { button, enable, h, swap } from "./dom.js";
import { time } from "./format.js";
import { live } from "./live.js";
import { complain, confirmed, explain, toast } from "./notices.js";
import { badge, heading, list, note, panel } from "./parts.js";
import { mayApprove } from "./session.js";
import { runLink, runRoute } from "./status.js";
import { brief, line } from "./text.js";

/** @type {Record<string, [string, string]>} */
const eitherStates = { interrupted: ["Interrupted", "bad"], empty: ["Nothing saved", ""], gone: ["No longer kept", ""] };
const ofPreview = {
  states: { ...eitherStates, open: ["Not applied", "warn"], applied: ["Applied", "good"] },
  apply: "Apply", applied: "The changes were applied.", subject: "this preview",
};
const ofRuns = {
  states: { ...eitherStates, open: ["Undone", "warn"], applied: ["In the workspace", "good"] },
  apply: "Redo", applied: "The undo was taken back.", subject: "what this run saved",
};

/** A 409 says why there is nothing to show. @param {unknown} error */
function reason(error) {
  if (error instanceof ApiError && error.status === 409) return explain(error);
  throw error;
}

/** @param {KeptPreview} kept @param {Change[] | string | null} changes @returns {Child} */
const content = (kept, changes) => [
  kept.unsaved && h("p", { class: "caution unsaved" }, "This cannot be undone, as not all of it is saved: ", line(kept.unsaved)),
  kept.left_out && note("Left out, and not restored by an undo: ", line(kept.left_out.join(", "))),
  typeof changes === "string" ? note(changes) : changes && diff(changes, kept.workspace),
];

/**
 * @param {{run?: string, span?: Record<string, string>, preview?: boolean}} of One run, or a span as the API names it.
 * @param {AbortSignal} signal @param {() => unknown} [acted]
 */
export function changesPanel({ run = "", span, preview }, signal, acted) {
  const words = preview ? ofPreview : ofRuns, summary = h("p", { class: "summary" }), body = h("div", { class: "changes" });
  /** @param {string} name */
  const route = (name, query = "") => (span ? name + query : runRoute(run, `/${name}`));
  /** @type {KeptPreview | null} */
  let shown = null;

  /** The server refuses if the changes are no longer as they were shown. @param {string} action @param {string} done */
  async function act(action, done, seen = shown) {
    const body = { state: seen?.state, ...(span && { ...span, runs: seen?.runs }) };
    await call("POST", route(action), { body, signal: AbortSignal.timeout(300_000) }).then(() => toast(done), complain);
    await Promise.all([refresh(), acted?.()]);
  }
  // All keep their places, so that a second click cannot undo the first.
  const apply = button(words.apply, () => act("apply", words.applied), preview ? "primary apply" : "apply");
  const undo = button("Undo", () => act("undo", "The changes were taken back."), preview ? "undo" : "primary undo");
  const discard = button("Discard", async () => {
    const seen = shown;
    const detail = seen?.state === "open" ? "are not in the workspace, and will be lost." : "stay, and can no longer be undone.";
    const sure = await confirmed(`Discard ${words.subject}?`, h("p", {}, "The changes of run ", h("code", {}, brief(run)), ` ${detail}`), "Discard", signal);
    if (sure) await act("discard", "It was discarded.", seen);
  }, "discard");
  for (const each of [apply, undo, discard]) enable(each, false);

  async function read() {
    const query = `?${new URLSearchParams(span)}`;
    /** @type {KeptPreview | string} */
    const kept = await get(route("changes", query), signal).catch(reason);
    if (typeof kept === "string" || kept.state === "empty") return { kept, changes: null };
    return { kept, changes: /** @type {Change[] | string} */ (await get(route("diff", query), signal).catch(reason)) };
  }

  const refresh = live(body, signal, 3000, read, ({ kept, changes }) => {
    shown = typeof kept === "string" ? null : kept;
    const state = shown?.state ?? "gone", some = state !== "gone" && state !== "empty";
    const [label, tone] = /** @type {Record<string, string[]>} */ (words.states)[state] ?? [brief(state)];
    swap(summary, badge(label, tone), " ", shown?.unsaved && [badge("Not saved whole", "bad"), " "], some && shown && counts(shown),
      shown?.expires && h("span", { class: "note" }, " · kept until ", time(shown.expires)));
    enable(discard, some && (mayApprove() || (!!preview && state === "open")));
    enable(apply, some && mayApprove() && state !== "applied");
    enable(undo, some && mayApprove() && state !== "open" && !shown?.unsaved);
    if (typeof kept === "string") return note(kept);
    return [span && list(kept.runs, runLink, { look: "words", most: 30 }), content(kept, changes)];
  });

  const element = panel(preview ? "Preview" : "Changes",
    h("div", { class: "toolbar" }, summary, h("div", { class: "buttons" }, preview ? [apply, undo] : [undo, apply], !span && discard)),
    !mayApprove() && note("An agent token cannot apply or undo here."), body,
    !span && !preview && note(h("a", { class: "since", href: `#/changes?${new URLSearchParams({ since: run })}` }, "See and undo this run together with all later ones")));
  return { element, refresh };
}

/** @param {Place} place */
export function spanView({ query, signal }) {
  const since = query.get("since") ?? "", workspace = query.get("workspace");
  const start = /^\w+$/.test(since) ? ["Run ", runLink(since), " and all later runs in its workspace"] : ["The runs since ", Date.parse(since) ? time(since) : line(since)];
  return [
    heading("Changes of many runs", [start, workspace && [" in ", h("strong", {}, line(workspace))], ". An undo leaves alone the files that only you changed."]),
    changesPanel({ span: { since, ...(workspace && { workspace }) } }, signal).element,
  ];
}
