// @ts-check
// The history of runs. Its filters and its page are in the URL's hash.
import { get } from "./api.js";
import { h, select } from "./dom.js";
import { count, duration, time } from "./format.js";
import { announce } from "./notices.js";
import { empty, heading, load } from "./parts.js";
import { marks, runRoute, status, statuses } from "./status.js";
import { brief, commandOf } from "./text.js";

const pageSize = 25;
const periods = [["", "Any time"], ["1", "Last hour"], ["24", "Last 24 hours"], ["168", "Last 7 days"], ["720", "Last 30 days"]];

/** @param {URLSearchParams} query */
const hash = (query) => `#/runs${query.size ? `?${query}` : ""}`;

/** @param {Run} run */
const row = (run) =>
  h("li", {}, h("a", { href: `#/${runRoute(run.id)}` },
    h("span", { class: "status" }, status(run)),
    h("span", { class: "what" }, h("code", { dir: "ltr" }, brief(commandOf(run.args).text, 200)), marks(run)),
    h("span", { class: "in" }, brief(run.workspace)),
    h("span", { class: "took" }, run.exit_code !== null && duration(run.usage.wall_ms)),
    time(run.time)));

/** @param {URLSearchParams} query @param {AbortSignal} signal @returns {Promise<Child>} */
async function page(query, signal) {
  const asked = new URLSearchParams([...query].filter(([name]) => ["status", "workspace", "text", "restricted", "before"].includes(name)));
  const hours = Number(query.get("hours"));
  if (hours > 0) asked.set("since", new Date(Math.max(Date.now() - hours * 3_600_000, 0)).toISOString());
  /** @type {Run[]} */
  const found = await get(`runs?${asked}&limit=${pageSize + 1}`, signal);
  const runs = found.slice(0, pageSize);
  announce(`${count(runs.length, "run")} shown.`);
  if (!runs.length && query.size) return empty("No run matches", h("a", { href: "#/runs" }, "Clear the filters"));
  if (!runs.length) return empty("No runs yet", "Every command that an agent sends to ", h("code", {}, "POST /v1/runs"), " is listed here.");
  const newest = new URLSearchParams(query), older = new URLSearchParams(query);
  newest.delete("before");
  older.set("before", runs[runs.length - 1].id);
  return [
    h("div", { class: "runs" },
      h("div", { class: "columns", "aria-hidden": "true" }, ["Status", "Command", "Workspace", "Took", "Started"].map((name) => h("span", {}, name))),
      h("ul", {}, runs.map(row))),
    h("nav", { class: "pages buttons", "aria-label": "Pages" },
      query.has("before") && h("a", { class: "button", href: hash(newest) }, "Newest"),
      found.length > pageSize && h("a", { class: "button", rel: "next", href: hash(older) }, "Older")),
  ];
}

/** @param {string} chosen @param {AbortSignal} signal */
function workspaces(chosen, signal) {
  const element = select({ name: "workspace" }, [["", "All"], ...(chosen ? [[chosen, brief(chosen, 64)]] : [])], chosen);
  /** @param {string[]} names */
  const add = (names) => element.append(...names.filter((name) => name !== chosen).map((name) => h("option", { value: name }, brief(name))));
  get("workspaces", signal).then(add, () => {}); // the list of runs says what is wrong
  return element;
}

/** @param {Place} place */
export function runsView({ query, signal }) {
  const results = h("div", { id: "results" });
  /** The form is not made again, so it keeps the focus. @param {Event} event */
  const apply = (event) => {
    event.preventDefault();
    const next = new URLSearchParams([...new FormData(form)].filter(([, value]) => value).map(([name, value]) => [name, String(value)]));
    if (hash(next) !== location.hash) history.pushState(null, "", hash(next));
    load(results, () => page(next, signal));
  };
  /** Text waits for Enter: leaving the field by a click on a run must not replace that run's row. @param {Event} event */
  const change = (event) => event.target !== text && apply(event);
  const text = h("input", { type: "search", name: "text", value: query.get("text") ?? "", placeholder: "Part of a command", autocomplete: "off" });
  const form = h("form", { class: "filters", role: "search", submit: apply, change },
    h("label", { class: "wide" }, "Command", text),
    h("label", {}, "Status", select({ name: "status" }, { "": "Any", ...statuses }, query.get("status") ?? "")),
    h("label", {}, "Workspace", workspaces(query.get("workspace") ?? "", signal)),
    h("label", {}, "Time", select({ name: "hours" }, periods, query.get("hours") ?? "")),
    h("label", { class: "check" }, h("input", { type: "checkbox", name: "restricted", value: "true", checked: query.get("restricted") === "true" }), "Restricted"),
    h("button", {}, "Search"));
  load(results, () => page(query, signal));
  return [heading("Runs", "Every command on record, newest first."), form, results];
}
