// Describes pages for Preact, which updates them in place. A string is only ever text: nothing here parses markup.

import { h as createElement, Fragment, isValidElement, render } from "../lib/preact.js";

// Control characters, those that reorder text, and those with no width that no script or emoji needs.
// A lone surrogate stands for a byte that is not UTF-8.
const unseen = /[^\P{Cc}\t\n\r]|\r(?!\n)|[\u200b\u202a-\u202e\u2060-\u2069\ufeff\p{Cs}]/gu;
// In a command or in code, anything that looks like nothing or like a plain space can change the meaning.
const misleading = /([^\P{Cc}\t\n]|[^\P{Z} ]|[\p{Cf}\p{Cs}\p{Default_Ignorable_Code_Point}\u2800])/u;

/** @param {string} character */
function codeOf(character) {
  const point = character.codePointAt(0) ?? 0;
  const isByte = point >= 0xdc80 && point <= 0xdcff;
  if (isByte || point < 0x80) return `\\x${(point & 0xff).toString(16).padStart(2, "0")}`;
  return point > 0xffff ? `\\u{${point.toString(16)}}` : `\\u${point.toString(16).padStart(4, "0")}`;
}

/** @param {string} text */
export const visible = (text) => text.replace(unseen, codeOf);

/**
 * Text in which every character counts. Those that cannot be seen are shown by their codes, and marked.
 * @param {string} text
 * @returns {Child}
 */
export function exact(text) {
  const parts = text.split(misleading);
  return parts.length === 1 ? text : parts.map((part, i) => (i % 2 ? h("span.unseen", codeOf(part)) : part));
}

/**
 * @param {unknown} child
 * @returns {any}
 */
function safe(child) {
  if (Array.isArray(child)) return child.map(safe);
  return typeof child === "string" ? visible(child) || null : child;
}

/**
 * @template P
 * @overload
 * @param {(props: P) => Child} type
 * @param {NoInfer<P> & {key?: unknown}} props
 * @param {...Child} children
 * @returns {import("preact").VNode}
 */
/**
 * @overload
 * @param {string} type
 * @param {...(Child | Record<string, unknown>)} children
 * @returns {import("preact").VNode}
 */
/**
 * h(Component, props, ...children), or h("a.button", {href}, ...children), where the properties may be left out.
 * @param {any} type
 * @param {...any} children
 */
export function h(type, ...children) {
  const props = children[0]?.constructor === Object && !isValidElement(children[0]) ? children.shift() : {};
  if (typeof type !== "string") return createElement(type, props, ...safe(children));
  const [tag, ...classes] = type.split(".");
  return createElement(tag || "div", { class: classes.filter(Boolean).join(" ") || undefined, ...props }, ...safe(children));
}

/**
 * Several siblings that keep their state as long as their key stays.
 * @param {unknown} key
 * @param {...Child} children
 */
export const group = (key, ...children) => createElement(Fragment, { key }, ...safe(children));

/** @param {Child} page */
export const mount = (page) => render(page, /** @type {HTMLElement} */ (document.getElementById("console")));

/**
 * Moves the focus among a list's items with the arrow keys, so that the whole list is one stop for Tab.
 * @param {string} selector
 * @returns {(event: KeyboardEvent) => void}
 */
export const arrowKeys = (selector) => (event) => {
  const direction = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const list = /** @type {HTMLElement} */ (event.currentTarget);
  const items = /** @type {HTMLElement[]} */ ([...list.querySelectorAll(selector)]);
  const at = items.indexOf(/** @type {HTMLElement} */ (event.target));
  if (!direction || (at < 0 && event.target !== list)) return;
  event.preventDefault();
  const top = Math.max(0, list.getBoundingClientRect().top);
  const next = at < 0 ? items.find((item) => item.getBoundingClientRect().top >= top) : items[at + direction];
  next?.focus();
};

/**
 * Hands the browser a file to save.
 * @param {string} name
 * @param {Blob} content
 */
export function save(name, content) {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60e3);
}
