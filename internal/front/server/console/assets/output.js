// @ts-check
// Follows a run's output, and keeps the end of it.
import { ApiError, events, pause } from "./api.js";
import { h } from "./dom.js";
import { size } from "./format.js";
import { explain } from "./notices.js";
import { note } from "./parts.js";
import { runRoute } from "./status.js";
import { visible } from "./text.js";

const mostCharacters = 100_000, mostChunks = 2000;

/** Paints a few times a second at most, however fast the output comes. @param {HTMLElement} screen @param {HTMLElement} cut Shown once the start is dropped. */
function painter(screen, cut) {
  /** @type {{stream: string, text: string, element?: HTMLElement}[]} */
  const chunks = [];
  let kept = 0, due = 0;
  const paint = () => {
    const following = screen.scrollHeight - screen.scrollTop - screen.clientHeight < 40;
    for (const chunk of chunks) {
      chunk.element ??= screen.appendChild(h("span", { class: chunk.stream }, visible(chunk.text.replaceAll("\r\n", "\n"), true)));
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

/** @param {string} id @param {AbortSignal} signal */
export function output(id, signal) {
  const screen = h("pre", { class: "output", tabindex: 0, role: "region", "aria-label": "Output", hidden: true });
  const cut = h("p", { class: "note", hidden: true }, "Only the end of the output is shown.");
  const state = note("Loading…");
  const add = painter(screen, cut);

  async function follow() {
    for (let after = 0; !signal.aborted; await pause(1000)) {
      try {
        for await (const { name, id: offset, data } of events(runRoute(id, `/output?after=${after}`), signal)) {
          after = offset || after;
          if (name === "accepted") state.textContent = "Following the output as it is written…";
          if (name === "stdout" || name === "stderr") add(name, data.text);
          if (name === "skipped") add("skipped", `\n${size(data.bytes)} skipped\n`);
          if (name === "result" || name === "error") return after ? "" : "No output.";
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
