// @ts-check
// Shows changes to files.
import { h } from "./dom.js";
import { size } from "./format.js";
import { badge, list, note } from "./parts.js";
import { path } from "./paths.js";
import { brief, line, lines } from "./text.js";

/** @type {Record<string, string>} */
const tones = { added: "good", deleted: "bad", changed: "info", renamed: "info" };
/** @type {Record<string, string>} */
const marks = { "+": "added", "-": "removed", "@": "hunk", "\\": "hunk" };

/** @param {Counts} counts */
export function counts({ added, changed, deleted, renamed }) {
  const some = Object.entries({ added, changed, deleted, renamed }).filter(([, n]) => n);
  return some.map(([what, n]) => `${n} ${what}`).join(", ") || "no changes";
}

/** @param {FileState | undefined} state @returns {Child} */
function describe(state) {
  if (!state) return null;
  if (state.type === "link") return ["link to ", h("code", {}, line(state.target ?? ""))];
  return [state.type, state.mode, state.type === "file" && size(state.size)].filter(Boolean).join(" · ");
}

/** @param {Change} change @returns {Child} */
function sides({ before, after }) {
  if (!before || !after) return describe(before ?? after);
  const alike = before.type === "file" && after.type === "file" && before.mode === after.mode;
  return alike ? [describe(before), before.size !== after.size && ` → ${size(after.size)}`] : [describe(before), " → ", describe(after)];
}

/** @param {string} text */
const patch = (text) =>
  list(text.replace(/\n$/, "").split("\n"), (row) => h("div", { class: marks[row[0]] }, lines(row, 1000)), { most: 120, look: "patch" });

/** @param {Change} change @param {string} workspace */
const file = (change, workspace) => [
  h("div", { class: "file" }, badge(brief(change.status), tones[change.status]),
    h("span", {}, change.from && [path(change.from, workspace), " → "], path(change.path, workspace)),
    change.conflict && badge("conflict", "bad"),
    h("span", { class: "note" }, sides(change))),
  change.conflict && h("p", { class: "caution" }, "The real file has changed since."),
  change.omitted && note(`The content is not shown (${brief(change.omitted)}).`),
  change.patch && patch(change.patch),
];

/** @param {Change[] | null} changes @param {string} workspace */
export const diff = (changes, workspace) => list(changes, (change) => file(change, workspace), { most: 30, look: "diff" }) ?? note("Nothing would change.");
