// @ts-check
// Starts the console, and shows the view that the URL's hash names.
import { approvalsView } from "./approvals.js";
import { spanView } from "./changes.js";
import { byId, h, rest, swap } from "./dom.js";
import { grantsView } from "./grants.js";
import { followLink, needsLink } from "./link.js";
import { overviewView } from "./overview.js";
import { empty, heading } from "./parts.js";
import { runView } from "./run.js";
import { runsView } from "./runs.js";
import { mayApprove, onSession, personal, session } from "./session.js";
import { shell } from "./shell.js";
import { signIn } from "./signin.js";
import { onWaiting, watch } from "./waiting.js";

const lost = () => [heading("Not found", ""), empty("There is no such page", h("a", { href: "#/runs" }, "Go to the runs"))];

function parseHash() {
  const hash = location.hash.replace(/^#\/?/, "") || (mayApprove() ? "approvals" : "runs");
  const [, section = "", id = "", query = ""] = /^(\w+)(?:\/([\w-]+))?(?:\?(.*))?$/.exec(hash) ?? [];
  return { section, id, query: new URLSearchParams(query) };
}

/** @param {Session} current @param {AbortSignal} signedIn @param {boolean} focus */
function open(current, signedIn, focus) {
  const { element, main, links, waiting } = shell(current);
  /** @type {Map<string, (place: Place) => Child>} */
  const views = new Map(Object.entries({
    approvals: approvalsView(signedIn), runs: runsView, "runs/": runView, changes: spanView, grants: grantsView, overview: overviewView,
  }));
  let visit = new AbortController(), pending = 0;
  const entitle = () => (document.title = `${pending ? `(${pending}) ` : ""}${main.querySelector("h1")?.textContent} · Cordon`);

  /** @param {boolean} moveFocus */
  function route(moveFocus) {
    visit.abort();
    visit = new AbortController();
    const { section, id, query } = parseHash();
    const view = views.get(id ? `${section}/` : section) ?? lost;
    swap(main, view({ id, query, signal: AbortSignal.any([signedIn, visit.signal]) }));
    for (const link of links) link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
    entitle();
    scrollTo(0, 0);
    if (moveFocus) rest(main.querySelector("h1") ?? main);
  }

  byId("app").replaceChildren(element);
  addEventListener("hashchange", () => route(true), { signal: signedIn });
  route(focus);
  onWaiting(signedIn, (requests) => {
    pending = requests.length;
    waiting.textContent = pending ? String(pending) : "";
    entitle();
  });
  watch(signedIn);
}

let life = new AbortController();

/** @param {string} reason @param {boolean} focus False as the page loads, when the first Tab goes to the skip link. */
function start(reason, focus) {
  life.abort();
  life = new AbortController();
  if (session) return open(session, life.signal, focus);
  document.title = "Sign in · Cordon";
  for (const id of ["toast", "announcer"]) swap(byId(id));
  if (personal) return byId("app").replaceChildren(needsLink(reason));
  byId("app").replaceChildren(signIn(reason));
  byId("token").focus();
}

onSession((reason) => start(reason, true));
// Before the router's listener, as a new link that is pasted into this tab changes only the hash.
if (personal) addEventListener("hashchange", followLink);
if (!(personal && followLink()) || session) start("", false);
