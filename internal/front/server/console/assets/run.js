// @ts-check
// The page of one run, which keeps up with it.
import { call, get } from "./api.js";
import { blocked } from "./blocked.js";
import { changesPanel } from "./changes.js";
import { button, h, swap } from "./dom.js";
import { live } from "./live.js";
import { announce, complain } from "./notices.js";
import { output } from "./output.js";
import { badge, heading, note, panel } from "./parts.js";
import { effects, record } from "./record.js";
import { going, marks, runRoute, status } from "./status.js";
import { brief, line } from "./text.js";
import { onWaiting } from "./waiting.js";

/** @param {Run} run */
const mayHaveChanges = (run) => !going(run) && !run.previewed && (run.undo || run.changed?.length || run.status === "interrupted");

/** Returns the way to fill an element, which leaves it alone while its key is the same. @param {HTMLElement} element */
function part(element) {
  let shown = "";
  /** @param {unknown} key @param {() => Child} make */
  return (key, make) => {
    if (JSON.stringify(key) !== shown) swap(element, make());
    shown = JSON.stringify(key);
  };
}

/** @param {Place} place */
export function runView({ id, signal }) {
  const standing = h("span", { class: "standing" }), waits = h("span"), tools = h("div");
  const why = h("div"), top = h("div"), files = h("div"), screen = h("div"), bottom = h("div", { class: "stack" });
  const showWhy = part(why), showTools = part(tools), showFiles = part(files), showScreen = part(screen);
  const stop = () => call("POST", runRoute(id, "/cancel"), { signal: AbortSignal.timeout(60_000) }).then(() => refresh(), complain);
  const cancel = button("Cancel the run", stop, "danger cancel");
  /** @type {ReturnType<typeof changesPanel> | undefined} */
  let changes;
  let wasGoing = false;

  /** @param {Run} run */
  function filesOf(run) {
    if (run.preview && !run.preview.expires) return panel("Preview", note("The run left no changes to apply."));
    if (run.preview || mayHaveChanges(run)) changes = changesPanel({ run: run.id, preview: !!run.preview }, signal, () => refresh());
    return changes?.element;
  }

  /** @param {Run} run */
  function show(run) {
    if (wasGoing && !going(run)) announce("The run has ended.");
    wasGoing = going(run);
    swap(standing, status(run), marks(run), h("span", {}, "in workspace ", h("strong", {}, line(run.workspace))));
    showTools([going(run), run.elsewhere], () => going(run) && !run.elsewhere && cancel);
    showWhy([run.status, run.denials, run.offer_expires, run.elevated_by], () => blocked(run, signal));
    swap(top, record(run));
    swap(bottom, effects(run));
    changes?.refresh();
    showFiles(going(run), () => filesOf(run));
    showScreen(run.id, () => panel("Output", output(run, signal)));
    return null;
  }

  onWaiting(signal, (requests) => {
    const asked = requests.some((request) => request.run === id);
    if (asked !== waits.hasChildNodes()) swap(waits, asked && h("a", { href: "#/approvals" }, badge("Waits for approval →", "warn")));
  });
  const loading = h("div");
  const refresh = live(loading, signal, 1000, () => get(runRoute(id), signal), show);
  return [heading(["Run ", h("code", {}, brief(id, 40))], [standing, " ", waits], tools), h("div", { class: "stack" }, loading, why, top, files, screen, bottom)];
}
