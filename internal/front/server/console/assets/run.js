// @ts-check
// The page of one run, which keeps up with it until it ends.
import { call, get, pause } from "./api.js";
import { button, h, swap } from "./dom.js";
import { announce, complain } from "./notices.js";
import { output } from "./output.js";
import { badge, heading, load, panel } from "./parts.js";
import { previewPanel } from "./preview.js";
import { effects, record } from "./record.js";
import { going, marks, runRoute, status } from "./status.js";
import { brief } from "./text.js";
import { onWaiting } from "./waiting.js";

/** @param {Place} place */
export function runView({ id, signal }) {
  const standing = h("span", { class: "standing" }), waits = h("span"), tools = h("div");
  const top = h("div"), preview = h("div"), bottom = h("div", { class: "stack" });
  const cancel = button("Cancel the run", () => call("POST", runRoute(id, "/cancel")).then(refresh).catch(complain), "danger cancel");
  let shown = "", ended = false;

  /** @param {Run} run */
  function show(run) {
    // An earlier poll's answer can arrive after a later one's.
    if (JSON.stringify(run) === shown || (ended && going(run))) return;
    if (shown && !ended && !going(run)) announce("The run has ended.");
    shown = JSON.stringify(run);
    ended = !going(run);
    swap(standing, status(run), marks(run), h("span", {}, "in workspace ", h("strong", {}, brief(run.workspace))));
    if (ended || !cancel.isConnected) swap(tools, !ended && cancel);
    swap(top, record(run));
    swap(bottom, effects(run));
    if (run.preview && !preview.hasChildNodes()) preview.append(previewPanel(run, run.preview, signal, () => refresh().catch(complain)));
  }
  const refresh = () => get(runRoute(id), signal).then(show);

  async function keepUp() {
    while (!ended && !signal.aborted) await pause(1000).then(refresh).catch(() => {}); // the notice of a lost server says it
  }

  onWaiting(signal, (requests) => {
    const asked = requests.some((request) => request.run === id);
    if (asked !== waits.hasChildNodes()) swap(waits, asked && h("a", { href: "#/approvals" }, badge("Waits for approval →", "warn")));
  });
  const body = h("div", { class: "stack" });
  load(body, async () => {
    await refresh();
    keepUp();
    return [top, preview, panel("Output", output(id, signal)), bottom];
  });
  return [heading(["Run ", h("code", {}, brief(id, 40))], [standing, " ", waits], tools), body];
}
