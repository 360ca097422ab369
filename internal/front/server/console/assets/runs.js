// @ts-check
// The history of runs. Its filters and its page are in the URL's hash.
import { get, now } from "./api.js";
import { counts } from "./diff.js";
import { h, select } from "./dom.js";
import { count, duration, time } from "./format.js";
import { live } from "./live.js";
import { announce } from "./notices.js";
import { empty, heading } from "./parts.js";
import { shortName } from "./paths.js";
import { personal } from "./session.js";
import { marks, runRoute, status, statuses } from "./status.js";
import { brief, briefCommand } from "./text.js";

const pageSize = 25;
const periods = [["", "Any time"], ["1", "Last hour"], ["24", "Last 24 hours"], ["168", "Last 7 days"], ["720", "Last 30 days"]];

/** @param {URLSearchParams} query */
const hash = (query) => `#/runs${query.size ? `?${query}` : ""}`;

/** "Failed" is whatever the overview counts as that. */
const filters = { "": "Any", failed: "Failed", ...Object.fromEntries(Object.entries(statuses).filter(([name]) => name !== "failed")) };

/** @param {Counts | undefined} n */
function files(n) {
  const signs = n ? Object.entries({ "+": n.added, "~": n.changed, "−": n.deleted, "→": n.renamed }).filter(([, files]) => files) : [];
  return n && signs.length > 0 && h("span", { class: "files", role: "img", title: counts(n), "aria-label": counts(n) }, signs.map((pair) => pair.join("")).join(" "));
}

/** @param {Run} run */
const row = (run) =>
  h("li", {}, h("a", { href: `#/${runRoute(run.id)}` },
    h("span", { class: "status" }, status(run)),
    h("span", { class: "what" }, briefCommand(run.args), marks(run), files(run.undo ?? run.preview)),
    h("span", { class: "in", title: brief(run.workspace) }, brief(shortName(run.workspace))),
    h("span", { class: "took" }, run.exit_code !== null && duration(run.usage.wall_ms)),
    time(run.time)));

/** @param {URLSearchParams} query */
function since(query) {
  const hours = Number(query.get("hours"));
  return hours > 0 ? new Date(Math.max(now() - hours * 3_600_000, 0)).toISOString() : "";
}

/** @param {URLSearchParams} query @param {AbortSignal} signal @returns {Promise<Run[]>} */
function find(query, signal) {
  const asked = new URLSearchParams([...query].filter(([name]) => ["status", "workspace", "text", "restricted", "before"].includes(name)));
  if (since(query)) asked.set("since", since(query));
  if (asked.get("status") === "failed") {
    asked.delete("status");
    asked.set("failed", "true");
  }
  return get(`runs?${asked}&limit=${pageSize + 1}`, signal);
}

/** @param {URLSearchParams} query @param {Run[]} found @returns {Child} */
function page(query, found) {
  const runs = found.slice(0, pageSize), workspace = query.get("workspace");
  if (!runs.length && query.size) return empty("No run matches", h("a", { href: "#/runs" }, "Clear the filters"));
  if (!runs.length) return empty("No runs yet", "Every command that goes through ", h("code", {}, personal ? "cordon run" : "POST /v1/runs"), " is listed here.");
  const newest = new URLSearchParams(query), older = new URLSearchParams(query);
  newest.delete("before");
  older.set("before", runs[runs.length - 1].id);
  return [
    h("div", { class: "runs" },
      h("div", { class: "columns", "aria-hidden": "true" }, ["Status", "Command", "Workspace", "Took", "Started"].map((name) => h("span", {}, name))),
      h("ul", {}, runs.map(row))),
    h("nav", { class: "pages buttons", "aria-label": "Pages" },
      workspace && since(query) && h("a", { class: "button since", href: `#/changes?${new URLSearchParams({ since: since(query), workspace })}` }, "All changes in this period"),
      query.has("before") && h("a", { class: "button", href: hash(newest) }, "Newest"),
      found.length > pageSize && h("a", { class: "button", rel: "next", href: hash(older) }, "Older")),
  ];
}

/** @param {string} chosen @param {AbortSignal} signal */
function workspaces(chosen, signal) {
  const element = select({ name: "workspace" }, [["", "All"], ...(chosen ? [[chosen, brief(chosen)]] : [])], chosen);
  /** @param {string[]} names */
  const add = (names) => element.append(...names.filter((name) => name !== chosen).map((name) => h("option", { value: name }, brief(name))));
  get("workspaces", signal).then(add, () => {}); // the list of runs says what is wrong
  return element;
}

/** @param {Place} place */
export function runsView({ query, signal }) {
  const results = h("div", { id: "results" });
  let search = new AbortController();
  /** @param {URLSearchParams} query */
  function show(query) {
    search.abort();
    search = new AbortController();
    const current = AbortSignal.any([signal, search.signal]);
    let said = false;
    live(results, current, 2000, () => find(query, current), (found) => {
      if (!said) announce(`${count(Math.min(found.length, pageSize), "run")} shown.`);
      said = true;
      return page(query, found);
    });
  }
  /** The form is not made again, so it keeps the focus. @param {Event} event */
  const apply = (event) => {
    event.preventDefault();
    const next = new URLSearchParams([...new FormData(form)].filter(([, value]) => value).map(([name, value]) => [name, String(value)]));
    if (hash(next) !== location.hash) history.pushState(null, "", hash(next));
    show(next);
  };
  /** Text waits for Enter: leaving the field by a click on a run must not replace that run's row. @param {Event} event */
  const change = (event) => event.target !== text && apply(event);
  const text = h("input", { type: "search", name: "text", value: query.get("text") ?? "", placeholder: "Part of a command or id", autocomplete: "off" });
  const form = h("form", { class: "filters", role: "search", submit: apply, change },
    h("label", { class: "wide" }, "Command", text),
    h("label", {}, "Status", select({ name: "status" }, filters, query.get("status") ?? "")),
    h("label", {}, "Workspace", workspaces(query.get("workspace") ?? "", signal)),
    h("label", {}, "Time", select({ name: "hours" }, periods, query.get("hours") ?? "")),
    h("label", { class: "check" }, h("input", { type: "checkbox", name: "restricted", value: "true", checked: query.get("restricted") === "true" }), "Restricted"),
    h("button", {}, "Search"));
  show(query);
  return [heading("Runs", "Every command on record, newest first."), form, results];
}
