// @ts-check
// Shows what a command or a client wrote, so that it cannot hide, reorder or flood anything.
import { button, h, rest } from "./dom.js";
import { count } from "./format.js";
import { spelled, visible } from "./letters.js";

/** Never between the halves of a character. @param {string} value @param {number} end */
const whole = (value, end) => ((value.codePointAt(end - 1) ?? 0) > 0xffff ? end + 1 : end);

/** @param {string} value @param {number} most */
const start = (value, most) => (value.length > most ? `${value.slice(0, whole(value, most))}…` : value);

/** For an attribute or a notice, where nothing can be unfolded. @param {string} value */
export const brief = (value, most = 300) => spelled(start(value, most));

/** Marks where a line really ends, as one that only wraps may still be in a comment or a quote. @param {Node | string} part @returns {Child} */
const withEnds = (part) => (typeof part === "string" ? part.split("\n").map((row, i) => [i > 0 && [h("span", { class: "end" }), "\n"], row]) : part);

const step = 50_000;

/** Shows a value up to an offset, and a button for more. @param {string} value @param {number} end @param {import("./letters.js").Manner} manner @returns {HTMLElement} */
function folded(value, end, manner) {
  end = whole(value, end);
  const element = h("bdi", { dir: manner.prose ? "auto" : "ltr", class: "text" }, visible(value.slice(0, end), manner).map(withEnds));
  const left = value.slice(end);
  if (left) {
    const unfold = () => {
      const next = folded(left, step, manner);
      more.replaceWith(next);
      rest(next);
    };
    const more = button(`Show more (${count(left.length, "character")} left)`, unfold, "more");
    element.append(more);
  }
  return element;
}

/** A value of one line. @param {string} value */
export const line = (value, most = 1000) => folded(value, most, {});

/** Sentences, in the direction of their language. @param {string} value */
export const prose = (value) => folded(value, 1000, { loose: true, prose: true });

/** A value that keeps its lines. @param {string} value @param {import("./letters.js").Manner} [manner] */
export const lines = (value, most = 6000, manner = { loose: true }) =>
  folded(value, value.slice(0, most).split("\n", 60).join("\n").length, { ...manner, lines: true });

/** An argument as a shell would need it typed. @param {string} word */
const quote = (word) => (/^[\w\-./:=@%+,]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

/** The text of a shell's command, with the shell's name, or else the quoted arguments. @param {string[] | null} args */
function commandOf(args) {
  const [program, flag, script] = args ?? [];
  if (args?.length === 3 && flag === "-c" && (program === "bash" || program === "sh")) return { shell: `${program} -c`, text: script };
  return { shell: "", text: (args ?? []).map(quote).join(" ") };
}

/** @param {string[] | null} args */
export function command(args) {
  const { shell, text } = commandOf(args);
  return h("div", { class: "command" }, shell && h("span", { class: "shell" }, shell), h("pre", {}, lines(text, 6000, { shell: true })));
}

/** For a row of a list. @param {string[] | null} args */
export const briefCommand = (args) => h("code", { dir: "ltr" }, visible(start(commandOf(args).text, 200), { shell: true }));
