// @ts-check
// Keeps what a view shows up to date.
import { ApiError, pause } from "./api.js";
import { swap } from "./dom.js";
import { load } from "./parts.js";

/** Replaces what an element holds, and keeps the focus on its link and its details open. @param {HTMLElement} element @param {Child} content */
function redraw(element, content) {
  const link = element.contains(document.activeElement) && document.activeElement?.getAttribute("href");
  const open = [...element.querySelectorAll("details")].map((details) => details.open);
  swap(element, content);
  element.querySelectorAll("details").forEach((details, i) => (details.open = open[i] ?? false));
  [...element.querySelectorAll("a")].find((a) => a.getAttribute("href") === link)?.focus({ preventScroll: true });
}

/**
 * Fills an element, and again whenever what is read has changed. It returns the way to read at once.
 * @template T @param {HTMLElement} element @param {AbortSignal} signal @param {number} every In milliseconds.
 * @param {() => Promise<T>} read @param {(data: T) => Child} show
 */
export function live(element, signal, every, read, show) {
  let shown = "", asked = 0, answered = 0, took = 0, refused = false;
  async function timed() {
    const began = performance.now();
    return read().finally(() => (took = performance.now() - began));
  }
  async function refresh() {
    const turn = ++asked;
    const data = await timed().catch(() => null); // the notice of a lost server says it
    // An earlier read's answer can arrive after a later one's.
    if (data === null || signal.aborted || turn < answered) return;
    answered = turn;
    if (JSON.stringify(data) === shown) return;
    shown = JSON.stringify(data);
    redraw(element, show(data));
  }
  const first = load(element, async () => {
    const data = await timed().catch((error) => {
      refused = error instanceof ApiError && error.status >= 400 && error.status < 500;
      throw error;
    });
    shown = JSON.stringify(data);
    return show(data);
  });
  first.then(async () => {
    while (!signal.aborted && !refused) {
      await pause(Math.min(Math.max(every, 10 * took), 15_000)); // a large diff must not keep the server busy
      if (!document.hidden && !signal.aborted) await refresh();
    }
  });
  document.addEventListener("visibilitychange", () => document.hidden || first.then(refresh), { signal });
  return () => first.then(refresh);
}
