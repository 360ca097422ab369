// @ts-check
// One request, with all that a person needs to decide.
import { changed, denials, grant, stated } from "./access.js";
import { answers } from "./answers.js";
import { get, now } from "./api.js";
import { counts, diff } from "./diff.js";
import { h } from "./dom.js";
import { duration } from "./format.js";
import { explain } from "./notices.js";
import { facts, list, note } from "./parts.js";
import { path } from "./paths.js";
import { runLink } from "./status.js";
import { command, line } from "./text.js";

/** @type {Record<string, string>} */
const titles = {
  continue: "A blocked command asks to go on",
  retry: "A blocked command asks to run again",
  apply: "An undo is to be taken back",
  undo: "Changes are to be undone",
};

/** @param {ApprovalRequest} r */
function title(r) {
  if (r.kind === "apply" && r.preview) return "A preview is to be applied";
  return titles[r.kind] ?? (readsLog(r) ? "A log is to be read" : "A command asks to start");
}

/** A span's first command would stand for all of them. @param {ApprovalRequest} r */
const isSpan = (r) => r.runs?.some((id) => id !== r.run);

/** @param {ApprovalRequest} r */
const readsLog = (r) => r.tool === "read_log_file" && r.kind === "call";

/** What an earlier attempt has done, which may happen again. @param {ApprovalRequest} r @returns {Child} */
function earlier({ kind, before, workspace, preview, takes_back, remains }) {
  if (kind !== "retry" || !before) return null;
  return [
    before.enforcement.missing?.includes("changed") ? "Not known, as the run was not observed." : (changed(before, workspace) ?? "Nothing."),
    preview && note("The preview is discarded, and the command starts on the real files again. What it did outside the workspace or on the network is not undone."),
    takes_back && h("p", { class: "note takes-back" }, "These changes are undone first, so the command starts clean."),
    remains?.map((what) => h("p", { class: "caution" }, line(`${what[0].toUpperCase()}${what.slice(1)}.`))),
  ];
}

/** @param {ApprovalRequest} r @param {AbortSignal} signal @returns {Promise<Child>} */
async function changes(r, signal) {
  if (r.kind !== "apply" && r.kind !== "undo") return null;
  const shown = await get(`approvals/${encodeURIComponent(r.id)}/diff`, signal).then(
    (all) => diff(all, r.workspace),
    (error) => [h("p", { class: "caution" }, `The diff could not be loaded. ${explain(error)}`), r.before && changed(r.before, r.workspace)]);
  return [r.before?.preview && h("p", {}, counts(r.before.preview), r.kind === "undo" && ". These changes would be taken back."), shown];
}

/** @param {ApprovalRequest} r @param {Child} changes */
function details(r, changes) {
  const asked = grant(r.grant, r.workspace, r.lifts);
  // Lifts names the wider grant's paths, and the denials have the rules of the exact one's.
  const lifts = { ...Object.fromEntries((r.denials ?? []).map((d) => [d.target, d.rule])), ...r.lifts };
  return facts([
    ["Skill", r.skill && h("code", {}, line(r.skill), " ", line(r.script ?? "")), "vital"],
    ["Command", !isSpan(r) && command(r.args), "vital"],
    ["Runs", isSpan(r) && list(r.runs, runLink, { look: "words", most: 30 })],
    ["Input", r.input && h("code", {}, line(r.input, 6000)), "vital"],
    ["Starts in", r.dir && path(r.dir, r.workspace)],
    ["Sandbox", r.sandbox && line(r.sandbox)],
    ["Variables", list(r.env, (variable) => h("code", {}, line(variable)), { look: "words", most: 50 }), "vital"],
    ["Already allowed", grant(r.allowed, r.workspace)],
    ["To be read", readsLog(r) && (r.file ? h("code", {}, line(r.file)) : r.preview ? "Its output or its changes" : "Its output")],
    ["Blocked", denials(r.denials, r.workspace)],
    ["Note", r.reason && line(r.reason)],
    ["The agent says", stated(r.stated_reason)],
    ["Already changed", earlier(r)],
    ["Changes", changes],
    ["Grant", asked && [asked, (r.grant?.read || r.grant?.write) && note("A folder includes all that is in it.")], "asked vital"],
    ["Exact grant", grant(r.exact, r.workspace, lifts), "asked vital"],
  ]);
}

/** The card is whole before it is shown, so that it never grows by itself. @param {ApprovalRequest} r @param {AbortSignal} signal */
export async function requestCard(r, signal) {
  const clock = h("span", { class: "clock", role: "timer" });
  const id = `request-${r.id}`;
  const element = h("article", { class: "request", "aria-labelledby": id, "data-run": r.run },
    h("header", {},
      h("div", {}, h("h2", { id }, title(r)),
        note("Workspace ", h("strong", {}, line(r.workspace)), " · run ", runLink(r.run))),
      clock),
    details(r, await changes(r, signal)));
  const footer = answers(r, element, signal);
  element.append(footer.element);
  const left = () => Date.parse(r.expires) - now();
  const tick = () => {
    clock.textContent = left() < 1000 ? "expiring" : `${duration(left() - (left() % 1000))} left`;
    clock.classList.toggle("soon", left() < 30_000);
  };
  tick();
  return { element, tick, askServer: footer.askServer, appear: footer.appear };
}
