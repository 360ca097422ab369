// @ts-check
// Follows a run's output, and keeps the end of it.
import { ApiError, events, get, pause } from "./api.js";
import { h } from "./dom.js";
import { size } from "./format.js";
import { visible } from "./letters.js";
import { explain } from "./notices.js";
import { note } from "./parts.js";
import { runRoute } from "./status.js";

const mostCharacters = 100_000, mostChunks = 2000;

/** Paints a few times a second at most, however fast the output comes. @param {HTMLElement} screen @param {HTMLElement} cut Shown once the start is dropped. */
function painter(screen, cut) {
  /** @type {{stream: string, text: string, element?: HTMLElement}[]} */
  const chunks = [];
  let kept = 0, due = 0;
  const paint = () => {
    const following = screen.scrollHeight - screen.scrollTop - screen.clientHeight < 40;
    for (const chunk of chunks) {
      chunk.element ??= screen.appendChild(h("span", { class: chunk.stream }, visible(chunk.text.replaceAll("\r\n", "\n"), { lines: true, loose: true })));
    }
    screen.hidden = false;
    if (following) screen.scrollTop = screen.scrollHeight;
    due = 0;
  };
  /** @param {string} stream @param {string} all */
  return (stream, all) => {
    const text = all.slice(-mostCharacters);
    chunks.push({ stream, text });
    if (text !== all) cut.hidden = false;
    for (kept += text.length; kept - chunks[0].text.length >= mostCharacters || chunks.length > mostChunks; chunks.shift()) {
      kept -= chunks[0].text.length;
      chunks[0].element?.remove();
      cut.hidden = false;
    }
    due ||= setTimeout(paint, 100);
  };
}

/** Why there is no output, or no more. Only a result says that a command printed nothing. @param {Run} run @param {boolean} some */
function lastWord(run, some) {
  if (run.status === "refused" || run.failure?.may_have_run === false) return "The command did not start.";
  if (run.exit_code === null) return `The run has no result, so ${some ? "there may have been more output" : "any output that it had was not kept"}.`;
  if (some) return "";
  return run.output_dropped || run.truncated ? "The output was not kept." : "No output.";
}

/** @param {Run} run @param {AbortSignal} signal */
export function output({ id, elsewhere }, signal) {
  const screen = h("pre", { class: "output", tabindex: 0, role: "region", "aria-label": "Output", hidden: true });
  const cut = h("p", { class: "note", hidden: true }, "Only the end of the output is shown.");
  const state = note("Loading…");
  const add = painter(screen, cut);

  async function follow() {
    for (let after = 0; !signal.aborted; await pause(1000)) {
      try {
        for await (const { name, id: offset, data } of events(runRoute(id, `/output?after=${after}`), signal)) {
          after = offset || after;
          if (name === "accepted") state.textContent = elsewhere ? "Another process has the run. Its output appears here when it ends." : "Following the output as it is written…";
          if (name === "stdout" || name === "stderr") add(name, data.text);
          if (name === "skipped") add("skipped", `\n${size(data.bytes)} skipped\n`);
          if (name === "result" || name === "error") return lastWord(await get(runRoute(id), signal), after > 0);
        }
      } catch (error) {
        if (error instanceof ApiError && error.status >= 400 && error.status < 500) return explain(error);
      }
      state.textContent = "The connection was lost. Trying again…";
    }
    return "";
  }
  follow().then((last) => (state.textContent = last));
  return [cut, screen, state];
}
