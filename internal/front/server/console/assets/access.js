// @ts-check
// Shows what was blocked, and what a grant opens.
import { h } from "./dom.js";
import { count } from "./format.js";
import { badge, list } from "./parts.js";
import { path } from "./paths.js";
import { brief, line, prose } from "./text.js";

/** The rules to which an exception deserves a second look. */
const grave = new Map([
  ["hidden", "Hidden, as it may hold secrets."],
  ["protected", "Protected, as programs outside the sandbox may run or trust what is in it."],
  ["host-socket", "A socket of the host, whose service acts outside the sandbox."],
  ["withheld", "A variable of the host, which may hold a secret."],
  ["private-address", "A private address, on the host or its network."],
]);

/** @param {string} op @param {string} target @param {string} [workspace] @param {Child[]} more */
export const access = (op, target, workspace, ...more) =>
  h("div", { class: "access" }, h("span", { class: "op" }, brief(op)), " ",
    h("div", {}, ["connect", "request", "system", "env"].includes(op) ? h("code", {}, line(target)) : path(target, workspace), " ", more));

/** @param {string} name */
export const rule = (name) => badge(brief(name), grave.has(name) ? "bad" : "");

/** @param {Denial[] | null | undefined} all @param {string} workspace */
export const denials = (all, workspace, omitted = 0) =>
  list(all, (d) => access(d.op, d.target, workspace, rule(d.rule), " ",
    h("span", { class: "note" }, d.program && ["by ", line(d.program, 100)], d.count > 1 && ` (${count(d.count, "time")})`)), { most: 8, omitted });

/** All of a grant, with the grave exceptions last, next to the buttons. @param {Grant | undefined} given @param {string} [workspace] @param {Lifts | null} [lifts] */
export function grant(given, workspace, lifts) {
  const rules = new Map(Object.entries(lifts ?? {}));
  const byOp = { read: given?.read, write: given?.write, connect: given?.hosts, request: given?.requests, socket: given?.sockets, env: given?.env };
  const entries = Object.entries(byOp).flatMap(([op, targets]) => (targets ?? []).map((target) => ({ op, target, lifted: rules.get(target) ?? "" })));
  entries.sort((a, b) => Number(grave.has(a.lifted)) - Number(grave.has(b.lifted)));
  return list(entries, ({ op, target, lifted }) =>
    access(op, target, workspace, grave.has(lifted) && [rule(lifted), h("p", { class: "caution" }, grave.get(lifted))]), { most: Infinity });
}

/** @param {Result} result @param {string} workspace */
export const changed = (result, workspace) => list(result.changed, (name) => path(name, workspace), { omitted: result.changed_omitted });

/** @param {string | undefined} reason */
export const stated = (reason) =>
  reason && [h("blockquote", {}, prose(reason)), h("p", { class: "note" }, "This is the agent’s own word. Cordon has not checked it.")];
