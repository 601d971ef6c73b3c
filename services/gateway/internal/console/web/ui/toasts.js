// Says what became of something that a person did, wherever on the page they now are.

import { h } from "./dom.js";
import { Store, useStore } from "./state.js";

/** @typedef {{text: string, bad: boolean}} Toast */
const toasts = new Store(/** @type {Toast[]} */ ([]));
/** @param {Toast} toast */
const dismiss = (toast) => toasts.set(toasts.value.filter((other) => other !== toast));

/** @param {Toast} toast */
function show(toast) {
  toasts.set([...toasts.value.filter((other) => other.text !== toast.text), toast]);
  if (!toast.bad) setTimeout(dismiss, 6000, toast);
}

/** @param {string} text */
export const tell = (text) => show({ text, bad: false });

/**
 * A refusal stays until it is dismissed.
 * @param {Error} error
 */
export const complain = (error) => show({ text: error.message, bad: true });

export function Toasts() {
  return h(".toasts", { role: "status" }, useStore(toasts).map((toast) => h(`p.toast.${toast.bad ? "bad" : ""}`, { key: toast.text },
    h("span", toast.text), toast.bad && h("button.quiet", { onClick: () => dismiss(toast) }, "Dismiss"))));
}
