// @ts-check
// The grants that stand, for workspaces and for skills.
import { grant } from "./access.js";
import { call, get } from "./api.js";
import { button, enable, h, swap } from "./dom.js";
import { time } from "./format.js";
import { live } from "./live.js";
import { complain, confirmed, toast } from "./notices.js";
import { badge, heading, note, panel } from "./parts.js";
import { mayApprove } from "./session.js";
import { brief, line } from "./text.js";

/** @param {StandingGrant | SkillGrant} g @returns {Child} */
function gives(g) {
  if ("workspace" in g) return grant(g.grant, g.workspace, g.lifts);
  return [
    h("p", {}, g.script ? ["Only ", h("code", {}, line(g.script))] : "Every script", " may run while the skill’s digest is ", h("code", { title: brief(g.digest) }, brief(g.digest, 19))),
    grant(g.asks, undefined, g.lifts),
    g.asks.secrets?.map((s) => h("p", {}, "It sends the secret ", h("code", {}, line(s.name)), " to ", h("code", {}, line(s.hosts.join(" "))))),
    g.asks.env && h("p", {}, "It gets the variables ", h("code", {}, line(g.asks.env.join(" ")))),
  ];
}

/** @param {StandingGrant | SkillGrant} g @param {AbortSignal} signal */
function entry(g, signal) {
  const name = "workspace" in g ? g.workspace : g.skill, state = h("span");
  const details = () => [gives(g), note("Grant ", h("code", {}, brief(g.id)), " · by ", line(g.by), g.time && [" on ", time(g.time)], " · until ", g.expires ? time(g.expires) : "it is revoked")];
  /** @param {string} label */
  const end = (label) => {
    enable(revoke, false);
    swap(state, badge(label, "bad"));
  };
  const revoke = button("Revoke", async () => {
    const detail = [details(), h("p", {}, "New runs will not have it. A run that has started keeps it.")];
    if (!(await confirmed(`Revoke this grant of ${brief(name)}?`, detail, "Revoke", signal))) return;
    await call("DELETE", `grants/${encodeURIComponent(g.id)}`, { signal: AbortSignal.timeout(30_000) }).then(() => {
      end("Revoked");
      toast(`Grant ${brief(g.id)} was revoked.`);
    }, complain);
  }, "revoke");
  revoke.ariaLabel = `Revoke grant ${brief(g.id)} of ${brief(name)}`;
  const element = h("li", {}, h("div", { class: "grant" }, h("div", {}, h("h3", {}, line(name), " ", state), details()), mayApprove() && revoke));
  return { element, gone: () => state.hasChildNodes() || end("No longer in force") };
}

/** A grant that has ended keeps its row, so that no other's button takes its place. @param {string} title @param {string} none @param {AbortSignal} signal */
function section(title, none, signal) {
  /** @type {Map<string, ReturnType<typeof entry>>} */
  const entries = new Map();
  const rows = h("ul", { class: "entries" }), idle = note(none), element = panel(title, rows, idle);
  element.hidden = true;
  /** @param {(StandingGrant | SkillGrant)[]} grants */
  function show(grants) {
    for (const [id, each] of entries) if (!grants.some((g) => g.id === id)) each.gone();
    for (const g of grants.filter(({ id }) => !entries.has(id))) {
      const added = entry(g, signal);
      entries.set(g.id, added);
      rows.append(added.element);
    }
    idle.hidden = entries.size > 0;
    element.hidden = false;
  }
  return { element, show };
}

/** @param {Place} place */
export function grantsView({ signal }) {
  const workspaces = section("Workspaces", "No workspace has a grant. One is made when you approve a request and keep it for the workspace.", signal);
  const skills = section("Skills", "No skill has a grant, so none can run its scripts.", signal);
  const loading = h("div");
  live(loading, signal, 2000, () => get("grants", signal), (/** @type {{standing: StandingGrant[] | null, skills: SkillGrant[] | null}} */ all) => {
    workspaces.show(all.standing ?? []);
    skills.show(all.skills?.filter((g) => !g.revoked) ?? []);
    return null;
  });
  return [
    heading("Grants", ["Access that stands until it expires or is revoked.", !mayApprove() && " An agent token cannot revoke."]),
    loading, h("div", { class: "stack" }, workspaces.element, skills.element),
  ];
}
