// @ts-check
// Words what the server says became of a request. Nothing here is inferred.
import { h } from "./dom.js";
import { time } from "./format.js";
import { runLink, standing } from "./status.js";
import { line } from "./text.js";

/** @param {Outcome} o @returns {Child} */
function answer({ state, answer: a, time: at }) {
  if (!a) return "Withdrawn. Nothing waits for it, and no answer is on record.";
  const when = at && h("span", { class: "when" }, " · ", time(at));
  if (state === "unanswered") return ["Not approved: ", line(a.refusal?.message ?? "nobody answered"), when];
  if (state === "denied") return ["Denied by ", line(a.by), when];
  return ["Approved", a.by && [" by ", line(a.by)], a.exact && " with the exact grant", a.until ? [", for the workspace until ", time(a.until)] : !a.standing && ", once", when];
}

/** @param {Outcome} o @param {string} kind @returns {Child} */
function sequel({ error, done, run, final }, kind) {
  const verb = { apply: "applied", undo: "undone" }[kind];
  if (run) return [kind === "retry" ? "Repeated as " : "Run ", runLink(run.id), " ", standing(run), error && [" ", line(error.message)]];
  if (error) return [verb ? `It was not ${verb}: ` : "It did not run: ", line(error.message)];
  if (done) return `The changes were ${verb}.`;
  return !final && "What came of it is not on record yet.";
}

/** Green is only for what was approved and has gone well. @param {Outcome} o */
function tone({ state, error, run, final }) {
  if (state === "denied" || error) return "bad";
  if (state !== "approved" || !final) return "";
  return !run || run.exit_code === 0 ? "good" : "warn";
}

/** @param {Outcome} o @param {string} kind */
export const describeOutcome = (o, kind) => ({ tone: tone(o), content: [h("p", {}, answer(o)), h("p", { class: "sequel" }, sequel(o, kind))] });
