// @ts-check
// The pieces that views are made of.
import { button, h, rest, swap } from "./dom.js";
import { number } from "./format.js";
import { explain } from "./notices.js";

/** @param {Child} title @param {Child} about @param {Child[]} tools */
export const heading = (title, about, ...tools) =>
  h("header", { class: "heading" }, h("div", {}, h("h1", {}, title), h("p", {}, about)), h("div", { class: "buttons" }, tools));

/** @param {string} title @param {Child[]} content */
export const panel = (title, ...content) => h("section", { class: "panel" }, h("h2", {}, title), content);

/** @param {Child} label @param {string} [tone] good, warn, bad or info */
export const badge = (label, tone = "") => h("span", { class: `badge ${tone}` }, label);

/** @param {Child[]} content */
export const note = (...content) => h("p", { class: "note" }, content);

/** @param {string} title @param {Child[]} content */
export const empty = (title, ...content) => h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, content));

/** Rows with nothing to show are left out. @param {[string, Child, string?][]} rows A label, its value and a class. */
export const facts = (rows) =>
  h("dl", { class: "facts" }, rows.map(([label, value, look]) => value && h("div", { class: look }, h("dt", {}, label), h("dd", {}, value))));

/**
 * A list that shows so many at a time, or null if there is nothing in it.
 * @template T @param {T[] | null | undefined} items @param {(item: T) => Child} show
 * @param {{most?: number, omitted?: number, look?: string}} [options] omitted counts those that the server left out.
 */
export function list(items, show, { most = 20, omitted = 0, look = "list" } = {}) {
  if (!items?.length) return null;
  const element = h("ul", { class: look });
  /** @param {number} from @param {number} to */
  const add = (from, to) => {
    const rows = items.slice(from, to).map((item) => h("li", {}, show(item)));
    element.append(...rows);
    if (to < items.length) {
      const unfold = () => {
        more.remove();
        rest(add(to, to + 10 * most));
      };
      const more = h("li", {}, button(`Show more (${number(items.length - to)} left)`, unfold, "more"));
      element.append(more);
    } else if (omitted) {
      element.append(h("li", { class: "note" }, `and ${number(omitted)} more that were not recorded`));
    }
    return rows[0];
  };
  add(0, most);
  return element;
}

/** @type {WeakMap<HTMLElement, object>} */
const latest = new WeakMap();

/** Fills an element with what takes a while, or with why it failed. Only the latest call counts. @param {HTMLElement} element @param {() => Promise<Child>} make */
export async function load(element, make) {
  const turn = {};
  latest.set(element, turn);
  element.ariaBusy = "true";
  if (!element.hasChildNodes()) element.append(h("p", { class: "loading" }, "Loading…"));
  const content = await make().catch((error) =>
    h("div", { class: "empty failed", role: "alert" }, h("strong", {}, "This could not be loaded"), h("p", {}, explain(error)), button("Try again", () => load(element, make))));
  if (latest.get(element) !== turn) return;
  swap(element, content);
  element.ariaBusy = null;
}
