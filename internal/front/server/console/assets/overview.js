// @ts-check
// Sums up the tenant's runs.
import { access, rule } from "./access.js";
import { get } from "./api.js";
import { chart } from "./chart.js";
import { h, select } from "./dom.js";
import { count, number } from "./format.js";
import { live } from "./live.js";
import { heading, list, note, panel } from "./parts.js";

const periods = { 1: "Last hour", 24: "Last 24 hours", 168: "Last 7 days", 720: "Last 30 days" };

/** @param {string} label @param {number} n @param {string} about @param {string} [href] */
const tile = (label, n, about, href) => h(href ? "a" : "div", { class: "tile", href }, h("span", {}, label), h("strong", {}, number(n)), h("span", { class: "note" }, about));

/** Times are to the minute, as they are shown. @param {string} hours @param {AbortSignal} signal @returns {Promise<Stats>} */
async function read(hours, signal) {
  /** @type {Stats} */
  const { buckets, denials } = await get(`stats?hours=${hours}`, signal);
  return { denials, buckets: buckets.map((b) => ({ ...b, start: `${b.start.slice(0, 16)}:00Z` })) };
}

/** @param {string} hours @param {Stats} stats */
function summary(hours, { buckets, denials }) {
  /** @param {"runs" | "failed" | "restricted"} key */
  const sum = (key) => buckets.reduce((n, bucket) => n + bucket[key], 0);
  /** @param {number} n */
  const share = (n) => `${Math.round((100 * n) / (sum("runs") || 1))}%`;
  const frequent = list(denials, (d) => h("div", { class: "frequent" }, access(d.op, d.target, undefined, rule(d.rule)),
    h("progress", { value: d.runs, max: denials[0].runs, "aria-hidden": "true" }), h("span", {}, count(d.runs, "run"))), { look: "entries" });
  return [
    h("div", { class: "tiles" },
      tile("Runs", sum("runs"), "in this period", `#/runs?hours=${hours}`),
      tile("Failed", sum("failed"), `${share(sum("failed"))} of runs`, `#/runs?hours=${hours}&status=failed`),
      tile("Restricted", sum("restricted"), `${share(sum("restricted"))} of runs`, `#/runs?hours=${hours}&restricted=true`)),
    panel("Runs over time", sum("runs") ? chart(buckets) : note("Nothing ran in this period.")),
    panel("Most frequent denials", frequent ?? note("Nothing was denied in this period.")),
  ];
}

/** @param {Place} place */
export function overviewView({ query, signal }) {
  const body = h("div", { class: "stack" });
  let shown = new AbortController();
  const show = () => {
    shown.abort();
    shown = new AbortController();
    const hours = period.value, current = AbortSignal.any([signal, shown.signal]);
    live(body, current, 3000, () => read(hours, current), (stats) => summary(hours, stats));
  };
  const change = () => {
    history.replaceState(null, "", `#/overview?hours=${period.value}`);
    show();
  };
  const period = select({ "aria-label": "Period", change }, periods, query.get("hours") ?? "24");
  show();
  return [heading("Overview", "What ran, and what the sandbox stopped.", period), body];
}
