// @ts-check
// The frame around the views.
import { call } from "./api.js";
import { button, h, rest } from "./dom.js";
import { personal, setSession } from "./session.js";
import { brief } from "./text.js";

export const sections = { approvals: "Approvals", runs: "Runs", grants: "Grants", overview: "Overview" };

export const brand = () => h("div", { class: "brand" }, h("img", { src: "assets/icon.svg", alt: "", width: 28, height: 28 }), "Cordon");

async function signOut() {
  const ended = await call("DELETE", "session", { signal: AbortSignal.timeout(5000) }).then(() => true, () => false);
  setSession(null, ended ? "You have signed out." : "This tab has forgotten the session, but the server did not confirm its end.");
}

/** @param {Session} session */
export function shell({ token }) {
  const main = h("main", { id: "main" }), waiting = h("span", { class: "count" });
  const links = Object.entries(sections).map(([name, label]) => h("a", { href: `#/${name}` }, label, name === "approvals" && waiting));
  /** The hash is the router's. @param {Event} event */
  const skip = (event) => {
    event.preventDefault();
    rest(main.querySelector("h1") ?? main);
  };
  /** @type {HTMLInputElement} */
  const fullPaths = h("input", { id: "full-paths", type: "checkbox", change: () => main.classList.toggle("full-paths", fullPaths.checked) });
  const element = h("div", { class: "frame" },
    h("a", { class: "skip", href: "#main", click: skip }, "Skip to content"),
    h("header", { class: "side" }, brand(), h("nav", { "aria-label": "Sections" }, links),
      h("div", { class: "account" },
        h("p", {}, h("strong", {}, brief(token.name || token.id, 64)), " ", h("span", {}, personal ? "on this machine" : brief(`${token.role} · ${token.tenant}`))),
        h("label", { class: "check" }, fullPaths, "Full paths"),
        button("Sign out", signOut, "signout"))),
    main);
  return { element, main, links, waiting };
}
