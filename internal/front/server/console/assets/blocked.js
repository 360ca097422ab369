// @ts-check
// Why a run was blocked, and what can be done about it.
import { denials, grant } from "./access.js";
import { call, get } from "./api.js";
import { button, h } from "./dom.js";
import { time } from "./format.js";
import { complain } from "./notices.js";
import { list, note, panel } from "./parts.js";
import { mayApprove } from "./session.js";
import { going, runLink, runRoute } from "./status.js";
import { line } from "./text.js";

/** @type {Record<string, string>} */
const reasons = {
  "outside-workspace": "A command can write only in its workspace and in the places that the policy opens.",
  "read-only": "The run was read-only.",
  protected: "Programs outside the sandbox may run or trust what is in a protected file.",
  hidden: "A hidden path may hold secrets.",
  sealed: "This is Cordon’s own state, settings or binary.",
  unlisted: "The policy lists the places that a command can read, and this is not one.",
  "host-temp": "The command has a /tmp of its own, and this file is in the host’s.",
  device: "No command can use this device.",
  "set-id": "No command can set the set-user-ID or set-group-ID bit.",
  "new-program": "A program that comes here during a run cannot be executed until the next run.",
  network: "The policy does not allow this host.",
  "private-address": "The name leads to an address that is not public.",
  "not-tcp": "Only TCP leaves the sandbox.",
  "host-socket": "A service behind a socket of the host acts outside the sandbox.",
  "request-rules": "The host’s request rules do not name this request.",
  ambiguous: "A server could read this request in more than one way.",
  "plain-http": "A secret is sent only over TLS.",
  "not-http": "A host with request rules can be reached only by HTTP.",
  "syscall-filter": "No policy allows this system call.",
  withheld: "The policy does not pass this variable to commands.",
};

/** Files the request, and goes to its card, which is where a person says yes. @param {Run} run @param {boolean} keep @param {AbortSignal} signal */
async function askAgain(run, keep, signal) {
  const { id } = await call("POST", runRoute(run.id, "/elevate"), { body: { async: true, keep }, signal: AbortSignal.timeout(30_000) });
  while (!signal.aborted) {
    /** @type {ApprovalRequest[]} */
    const waiting = mayApprove() ? await get("approvals", signal) : [];
    const filed = waiting.some((request) => request.run === run.id);
    /** @type {Run | null} */
    const next = filed ? null : await get(runRoute(id, "?wait_seconds=1"), signal);
    // The new run's page says why it was refused.
    if (!next || next.status !== "queued" || !mayApprove()) return void (location.hash = next ? `#/${runRoute(id)}` : "#/approvals");
  }
}

/** @param {Run} run @param {AbortSignal} signal @returns {Child} */
function nextStep(run, signal) {
  if (run.elevated_by) return h("p", {}, "It was run again with the grant, as ", runLink(run.elevated_by), ".");
  if (going(run)) return h("p", {}, "It is still running. Once it ends, it can ask to run again with what it needs.");
  if (!run.elevation && run.granted) return h("p", {}, "Nothing more can be granted.");
  if (!run.elevation) return h("p", {}, "No approval can allow this. Change the command, or else the policy if that can open it.");
  const needed = [h("h3", {}, "What it needs"), grant(run.elevation, run.workspace, Object.fromEntries((run.denials ?? []).map((d) => [d.target, d.rule])))];
  if (!run.offer_expires) return [needed, h("p", {}, "The offer to run it again with this has ended. Run the command again to get a new one.")];
  const keep = h("input", { type: "checkbox", class: "keep" });
  return [
    needed,
    h("div", { class: "buttons" },
      button("Ask to run it again", () => askAgain(run, keep.checked, signal).catch((error) => signal.aborted || complain(error)), "primary elevate"),
      run.undo && h("label", { class: "check" }, keep, "Keep this attempt’s changes")),
    note("Nothing runs until the request is approved. The offer ends at ", time(run.offer_expires), "."),
  ];
}

/** @param {Run} run @param {AbortSignal} signal */
export function blocked(run, signal) {
  if (!run.denials?.length) return null;
  const why = [...new Set(run.denials.map((d) => reasons[d.rule]).filter(Boolean))];
  return panel("Denials", h("div", { class: "blocked" },
    denials(run.denials, run.workspace, run.denials_omitted),
    list([...why, ...(run.hints ?? [])], (text) => note(line(text))),
    h("div", { class: "next" }, nextStep(run, signal))));
}
