// @ts-check
// Builds elements. No string is ever parsed as markup.

/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes A function listens for the event of its name. */

/** @param {Child[]} children @returns {(Node | string)[]} */
const flatten = (children) => children.flatMap((child) => (Array.isArray(child) ? flatten(child) : child ? [child] : []));

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of flatten(children)) element.append(child);
  return element;
}

/** @template {keyof HTMLElementTagNameMap} Tag @param {Tag} tag @param {Attributes} attributes @param {Child[]} children */
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** Focuses what is no stop of the Tab key, without scrolling. @param {HTMLElement} element */
export function rest(element) {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

/** Replaces what an element holds. If the focus was in that, it stays here. @param {HTMLElement} element @param {Child[]} children */
export function swap(element, ...children) {
  const focused = element.contains(document.activeElement);
  element.replaceChildren();
  fill(element, {}, children);
  if (focused) rest(element);
}

/** Unlike the disabled attribute, this does not drop the focus. @param {Element} control @param {boolean} enabled */
export const enable = (control, enabled) => control.setAttribute("aria-disabled", String(!enabled));

/** A button that takes no second press until its action is over. @param {string} label @param {() => unknown} action @param {string} [look] */
export function button(label, action, look = "") {
  const click = async () => {
    if (element.ariaDisabled === "true" || element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action();
    } finally {
      element.ariaBusy = null;
    }
  };
  const element = h("button", { type: "button", class: look, click }, label);
  return element;
}

/** @param {Attributes} attributes @param {Record<string, string> | string[][]} choices Labels by value. @param {string} chosen */
export function select(attributes, choices, chosen) {
  const pairs = Array.isArray(choices) ? choices : Object.entries(choices);
  return h("select", attributes, pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));
}
