// @ts-check
// Draws runs over time. Places across are in percent, so that the text keeps its size at any width.
import { h, svg } from "./dom.js";
import { count, number } from "./format.js";

const top = 22, height = 180, bottom = top + height;

/** The least round number that holds the peak, and halves to a whole one. @param {number} peak */
function ceiling(peak) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(peak, 1)));
  return ([1, 2, 3, 4, 6, 8, 10].map((n) => n * unit).find((n) => n >= peak && n % 2 === 0)) ?? peak;
}

/** @param {Bucket} b */
const when = (b) => new Date(b.start).toLocaleString(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

/** @param {Bucket[]} buckets @param {number} most */
function bars(buckets, most) {
  const slot = 100 / buckets.length;
  return buckets.map((b, i) => {
    /** @param {string} look @param {number} n @param {number} from @param {number} width */
    const bar = (look, n, from, width) => {
      const tall = Math.max((n / most) * height, 2);
      return n > 0 && svg("rect", { class: look, x: `${(i + from) * slot}%`, width: `${width * slot}%`, y: bottom - tall, height: tall, rx: 1.5 });
    };
    // A restricted run may or may not have failed, so that count stands beside the others.
    return svg("g", {}, svg("title", {}, `${when(b)}: ${count(b.runs, "run")}, ${b.failed} failed, ${b.restricted} restricted`),
      bar("all", b.runs, 0.1, 0.56), bar("failed", b.failed, 0.1, 0.56), bar("restricted", b.restricted, 0.68, 0.2));
  });
}

/** @param {Bucket[]} buckets */
function axis(buckets) {
  const days = Date.parse(buckets[buckets.length - 1].start) - Date.parse(buckets[0].start) > 2 * 86_400_000;
  /** @type {Intl.DateTimeFormatOptions} */
  const format = days ? { month: "short", day: "numeric" } : { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const every = Math.ceil(buckets.length / 5);
  return buckets.map((b, i) => i % every === Math.floor(every / 2) &&
    svg("text", { x: `${((i + 0.4) * 100) / buckets.length}%`, y: bottom + 20, "text-anchor": "middle" }, new Date(b.start).toLocaleString(undefined, format)));
}

/** @param {Bucket[]} buckets */
const table = (buckets) =>
  h("details", {}, h("summary", {}, "Show as a table"),
    h("table", {},
      h("thead", {}, h("tr", {}, ["From", "Runs", "Failed", "Restricted"].map((name) => h("th", { scope: "col" }, name)))),
      h("tbody", {}, buckets.map((b) => h("tr", {}, h("th", { scope: "row" }, when(b)), [b.runs, b.failed, b.restricted].map((n) => h("td", {}, number(n))))))));

/** @param {Bucket[]} buckets At least one. */
export function chart(buckets) {
  const peak = buckets.reduce((a, b) => (b.runs > a.runs ? b : a)), most = ceiling(peak.runs);
  const grid = [0, 0.5, 1].map((share) => {
    const y = bottom - share * height;
    return [svg("line", { x1: 0, x2: "100%", y1: y, y2: y }), svg("text", { x: -8, y: y + 4, "text-anchor": "end" }, (most * share).toLocaleString("en", { notation: "compact" }))];
  });
  const label = `Bar chart of runs over time. The busiest period starts ${when(peak)}, with ${count(peak.runs, "run")}. A table follows.`;
  return [
    h("ul", { class: "legend" }, Object.entries({ all: "Runs", failed: "Failed", restricted: "Restricted" }).map(([look, name]) => h("li", { class: look }, name))),
    h("div", { class: "chart" }, svg("svg", { role: "img", "aria-label": label, width: "100%", height: bottom + 28 }, grid, bars(buckets, most), axis(buckets))),
    table(buckets),
  ];
}
