// @ts-check
// Shows what a command or a client wrote, so that it cannot hide, reorder or flood anything.
import { button, h, rest } from "./dom.js";
import { count } from "./format.js";

// Controls, changes of direction, what has no width, spaces but the plain one, and letters that show as nothing.
const invisible = String.raw`[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]`;
// Enough spaces would wrap, and make what follows look like a line of its own. So would enough marks on one letter.
const inLine = new RegExp(String.raw`((?:(?! )${invisible})+| {9,}|\p{M}{5,})`, "u");
const inLines = new RegExp(String.raw`((?:(?![ \n\t])${invisible})+|\p{M}{5,})`, "u");

/** @param {string} character */
function escape(character) {
  const code = character.codePointAt(0) ?? 0;
  const named = { "\n": "\\n", "\r": "\\r", "\t": "\\t" }[character];
  return named ?? (code < 0x80 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u{${code.toString(16)}}`);
}

/** @param {string} run */
const spell = (run) => (run.length > 8 && run === run[0].repeat(run.length) ? `${escape(run[0])}×${run.length}` : Array.from(run, escape).join(""));

/** Marks each escape, so that it differs from the same letters typed out. @param {string} value @param {boolean} [keepLines] */
export const visible = (value, keepLines) =>
  value.split(keepLines ? inLines : inLine).map((part, i) => (i % 2 ? h("span", { class: "escape" }, spell(part)) : part));

/** For an attribute, a notice or a row of a list, where nothing can be unfolded. @param {string} value */
export function brief(value, most = 300) {
  const parts = value.slice(0, most).split(inLine);
  return parts.map((part, i) => (i % 2 ? spell(part) : part)).join("") + (value.length > most ? "…" : "");
}

/** Marks where a line really ends, as one that only wraps may still be in a comment or a quote. @param {Node | string} part @returns {Child} */
const withEnds = (part) => (typeof part === "string" ? part.split("\n").map((row, i) => [i > 0 && [h("span", { class: "end" }), "\n"], row]) : part);

const step = 50_000;

/** Shows a value up to an offset, and a button for more. @param {string} value @param {number} end @param {boolean} keepLines @returns {HTMLElement} */
function folded(value, end, keepLines) {
  if ((value.codePointAt(end - 1) ?? 0) > 0xffff) end++;
  const element = h("bdi", { dir: "ltr", class: "text" }, visible(value.slice(0, end), keepLines).map(withEnds));
  const left = value.slice(end);
  if (left) {
    const unfold = () => {
      const next = folded(left, step, keepLines);
      more.replaceWith(next);
      rest(next);
    };
    const more = button(`Show more (${count(left.length, "character")} left)`, unfold, "more");
    element.append(more);
  }
  return element;
}

/** A value of one line. @param {string} value */
export const line = (value, most = 1000) => folded(value, most, false);

/** A value that keeps its lines. @param {string} value */
export const lines = (value, most = 6000, mostLines = 60) => folded(value, value.slice(0, most).split("\n", mostLines).join("\n").length, true);

/** An argument as a shell would need it typed. @param {string} word */
const quote = (word) => (/^[\w\-./:=@%+,]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

/** The text of a shell's command, with the shell's name, or else the quoted arguments. @param {string[] | null} args */
export function commandOf(args) {
  const [program, flag, script] = args ?? [];
  if (args?.length === 3 && flag === "-c" && (program === "bash" || program === "sh")) return { shell: `${program} -c`, text: script };
  return { shell: "", text: (args ?? []).map(quote).join(" ") };
}

/** @param {string[] | null} args */
export function command(args) {
  const { shell, text } = commandOf(args);
  return h("div", { class: "command" }, shell && h("span", { class: "shell" }, shell), h("pre", {}, shell ? lines(text) : line(text, 6000)));
}
