// @ts-check
// What the audit trail says of a run.
import { changed, denials, grant, stated } from "./access.js";
import { counts } from "./diff.js";
import { h } from "./dom.js";
import { count, duration, size, time } from "./format.js";
import { badge, facts, list, note, panel } from "./parts.js";
import { path } from "./paths.js";
import { runLink } from "./status.js";
import { brief, command, line, lines } from "./text.js";

/** @param {string[] | null | undefined} all */
const words = (all) => list(all, (word) => h("code", {}, line(word)), { look: "words" });

/** @param {Run} run */
export function record(run) {
  const { usage, enforcement, workspace, failure } = run;
  return panel("Record", facts([
    ["Command", command(run.args)],
    ["Error", run.error && [line(run.error.message), run.error.hint && note(line(run.error.hint))]],
    ["Failure", failure && [line(failure.message), note(failure.may_have_run ? "The command may have run." : "The command did not start.")]],
    ["Ended by", run.limit ? `the limit on ${brief(run.limit)}` : run.signal && line(run.signal)],
    ["Started", [time(run.time), run.by && [" by ", line(run.by)]]],
    ["Started in", run.dir && path(run.dir, workspace)],
    ["Sandbox", run.sandbox && line(run.sandbox)],
    ["Left behind", run.left && (run.left === "running" ? "Processes that went on after it" : "Processes that were ended with it")],
    ["Variables", words(run.env)],
    ["Used", run.exit_code !== null && `${duration(usage.wall_ms)} · ${duration(usage.cpu_ms)} of CPU · ${size(usage.max_rss_bytes)} of memory`],
    ["Files", run.undo && [counts(run.undo), !run.undo.saved && h("p", { class: "caution" }, "Not saved whole, so it cannot be undone: ", line(run.undo.reason ?? ""))]],
    ["Confined by", enforcement.backend && line(`${enforcement.backend} (${enforcement.tier})`)],
    ["Not enforced", words(enforcement.missing)],
    ["Repeats", run.elevates && runLink(run.elevates)],
    ["Repeated as", run.elevated_by && runLink(run.elevated_by)],
    ["Granted at start", grant(run.grant, workspace)],
    ["Granted later", grant(run.granted, workspace)],
    ["Standing grants", grant(run.standing, workspace)],
    ["Output", run.output_dropped ? "It has made way for that of newer runs." : run.truncated && "The record leaves out the middle of it."],
  ]));
}

/** @param {Approval} a @param {string} workspace */
const approval = (a, workspace) => [
  h("p", {}, a.approved ? badge("Approved", "good") : badge("Not approved", "bad"), a.by && [" by ", line(a.by)], a.until && [", and kept until ", time(a.until)],
    h("span", { class: "note" }, ` · ${brief(a.kind)}`)),
  a.refusal && note(line(a.refusal.message)), grant(a.grant, workspace), stated(a.stated_reason),
];

/** @param {Activity | undefined} seen */
const connections = (seen) => list(seen?.connections, (c) => [h("code", {}, line(c.host)), " ",
  h("span", { class: "note" }, `${count(c.count, "time")}, ${size(c.bytes_sent)} sent, ${size(c.bytes_received)} received `, c.error && line(c.error))]);

/** @param {Activity | undefined} seen */
const requests = (seen) => list(seen?.requests, (r) => [h("code", {}, line(`${r.method} ${r.host}${r.path}`)), " ",
  h("span", { class: "note" }, `${r.status || "no answer"}${r.refused ? " from Cordon" : ""}, ${count(r.count, "time")}`, r.secrets && [", with ", line(r.secrets.join(", "))])]);

/** A panel for each kind of thing that happened. @param {Run} run */
export function effects(run) {
  /** @param {string} name */
  const named = (name) => path(name, run.workspace);
  return Object.entries({
    Approvals: list(run.approvals, (a) => approval(a, run.workspace), { look: "entries" }),
    "Changed files": changed(run, run.workspace),
    "Protected files that were set aside": list(run.set_aside, named),
    Conflicts: list(run.conflicts, named),
    // Those of a blocked run are with its denials.
    Notes: !run.denials?.length && list(run.hints, (hint) => line(hint)),
    Connections: connections(run),
    Requests: requests(run),
    "Denials of its background processes": denials(run.background?.denials, run.workspace),
    "Connections of its background processes": connections(run.background),
    "Requests of its background processes": requests(run.background),
    Logs: list(run.logs, (log) => [h("code", {}, line(log.path)), h("div", { class: "command" }, h("pre", {}, lines(log.tail)))], { look: "entries" }),
    "Applies and undos": list(run.preview_events, (e) => [badge(brief(`${e.action}: ${e.outcome}`)), " ", e.time && time(e.time), e.by && [" by ", line(e.by)],
      e.reason && note(line(e.reason)), list(e.left, named)]),
  }).map(([title, content]) => content && panel(title, content));
}
