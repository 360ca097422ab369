// @ts-check
// Decides how each character is drawn, so that ordinary text reads well and none can hide or move another.
import { h } from "./dom.js";

/**
 * lines keeps newlines and tabs. loose is for what is only read, where an unusual space or a script's joiner is
 * ordinary. In shell text, a space outside quotes separates two arguments.
 * @typedef {{lines?: boolean, loose?: boolean, shell?: boolean, prose?: boolean}} Manner
 */

const raw = String.raw;
// Controls, changes of direction, what has no width, spaces, and letters that show as nothing.
const invisible = raw`[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]`;
// Only a sequence that Unicode lists may have a joiner or a tag in it.
const emoji = raw`(?![\x00-\x7f](?!\ufe0f))(?=\p{Emoji})(?:\p{RGI_Emoji}[\ufe0e\ufe0f]?|\p{Extended_Pictographic}[\ufe0e\ufe0f])`;
const scripts = ["Hebrew", "Arabic", "Syriac", "Thaana", "Nko", "Samaritan", "Mandaic", "Adlam", "Hanifi_Rohingya"];
const rightToLeft = raw`[[[${scripts.map((name) => raw`\p{Script=${name}}`).join("")}]&&[\p{L}\p{Nd}\p{P}]]\u0640،؛؟]`;
const mark = raw`[\p{M}--\p{Default_Ignorable_Code_Point}]`;

/** @param {Manner} manner */
function compile({ lines, loose }) {
  const word = raw`(?:${rightToLeft}${mark}{0,4}(?!${mark})${loose ? raw`[\u200c\u200d]?` : ""})+`;
  const plain = raw`[ ${lines ? raw`\n\t` : ""}${loose ? raw`\p{Zs}` : ""}]`;
  // Enough spaces would wrap, and make what follows look like a line of its own. So would enough marks on one letter.
  return new RegExp([
    raw`(?<ordinary>${emoji}${loose ? raw`|(?<=${mark})[\u200c\u200d]` : ""})`,
    raw`(?<phrase>${word}(?:[,.:!?]? (?:\d+ )?${word})*)`,
    raw`(?<hidden>[${invisible}--${plain}]+|\p{M}{5,})`,
    ...(lines ? [] : [raw`(?<spaces>${plain}{9,})`]),
  ].join("|"), "gv");
}

/** @type {Map<string, RegExp>} */
const compiled = new Map();

/** Splits a value into pieces of one kind each. @param {string} value @param {Manner} manner */
function* pieces(value, manner) {
  const key = `${manner.lines} ${manner.loose}`, pattern = compiled.get(key) ?? compile(manner);
  compiled.set(key, pattern);
  let end = 0;
  for (const { 0: text, index: at, groups = {} } of value.matchAll(pattern)) {
    yield { kind: "ordinary", text: value.slice(end, at), at: end };
    yield { kind: Object.keys(groups).find((name) => groups[name]), text, at };
    end = at + text.length;
  }
  yield { kind: "ordinary", text: value.slice(end), at: end };
}

/** @param {string} character */
function escape(character) {
  const code = character.codePointAt(0) ?? 0;
  const named = { "\n": "\\n", "\r": "\\r", "\t": "\\t" }[character];
  return named ?? (code < 0x80 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u{${code.toString(16)}}`);
}

/** @param {string} run */
const spell = (run) => (run.length > 8 && run === run[0].repeat(run.length) ? `${escape(run[0])}×${run.length}` : Array.from(run, escape).join(""));

/** The ranges of shell text that are in quotes or a comment. @param {string} text */
const quotedRanges = (text) =>
  [...text.matchAll(/\\.|('[^']*'|"(?:\\.|[^"\\])*"|(?<=^|\s)#[^\n]*)/gs)].filter((m) => m[1]).map((m) => [m.index, m.index + m[0].length]);

/** Letters run right to left only inside this, so they move nothing around them. @param {string} text */
const isolate = (text) => h("bdi", { dir: "rtl" }, text);

/** Marks each escape, so that it differs from the same letters typed out. @param {string} value @param {Manner} [manner] @returns {(Node | string)[]} */
export function visible(value, manner = {}) {
  const quoted = manner.shell ? quotedRanges(value) : null;
  return [...pieces(value, manner)].flatMap(/** @returns {(Node | string)[]} */ ({ kind, text, at }) => {
    if (kind === "hidden") return [h("span", { class: "escape" }, spell(text))];
    if (kind === "spaces") return [h("span", { class: "spaces" }, text)];
    if (kind !== "phrase" || manner.prose) return [text];
    if (!quoted || quoted.some(([from, to]) => from < at && at < to)) return [isolate(text)];
    return text.split(/( )/).map((word) => (word === " " ? word : isolate(word)));
  });
}

/** The same as one string. @param {string} value */
export const spelled = (value) => Array.from(pieces(value, {}), ({ kind, text }) => (kind === "hidden" ? spell(text) : text)).join("");
