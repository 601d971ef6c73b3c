// The pieces that several pages share.

import { useLayoutEffect, useRef, useState } from "../lib/hooks.js";
import { arrowKeys, exact, h } from "./dom.js";

const tones = new Map(Object.entries({
  busy: ["running", "working", "verifying", "preparing", "delegated", "no result", "in progress"],
  warn: ["waiting", "paused", "pausing", "stopping", "unknown", "denied", "interrupted", "outcome unknown", "rejected", "sent back", "declined", "not checked"],
  good: ["succeeded", "accepted", "approved", "ok", "passed", "checks passed", "delivered", "won"],
  bad: ["failed", "checks failed", "given up"],
}).flatMap(([tone, words]) => words.map((word) => [word, tone])));

/** @param {string} word */
export const toneOf = (word) => tones.get(word) ?? "plain";
/** @type {(word: string, tone?: string) => Child} */
export const badge = (word, tone = toneOf(word)) => h(`span.badge.${tone}`, word);

/**
 * Each agent keeps one colour on every page.
 * @param {string} name
 */
export function agentColour(name) {
  const agent = name.replace(/-\d+$/, "");
  const builtIn = ["planner", "coder", "reviewer"].indexOf(agent);
  return `var(--agent-${builtIn >= 0 ? builtIn : 3 + ([...agent].reduce((sum, c) => sum + c.charCodeAt(0), 0) % 3)})`;
}

/** @type {(name: string, colour?: string) => Child} */
export const speaker = (name, colour = agentColour(name)) => h("span.speaker", { style: { "--agent": colour } }, name);

/** @type {(share: number, colour: string) => Child} */
export const bar = (share, colour) => h("span.bar", h("span", { style: { width: `${Math.min(100, 100 * (share || 0))}%`, background: colour } }));

/** @param {number} score */
export function health(score) {
  const tone = score < 60 ? "bad" : score > 85 ? "good" : "warn";
  return h("span.health", { title: "Health: under 60 needs attention, over 85 is healthy" }, bar(score / 100, `var(--${tone})`), score);
}

/** @type {(label: string, value: Child, note?: Child) => Child} */
export const tile = (label, value, note) => h(".tile", h(".label", label), h(".value", value), note && h(".note", note));
/** @type {(title: string, ...children: Child[]) => Child} */
export const card = (title, ...children) => h("section.card", h("h2", title), ...children);
/** @type {(...text: Child[]) => Child} */
export const empty = (...text) => h("p.empty", ...text);
/** @type {(title: string, ...aside: Child[]) => Child} */
export const heading = (title, ...aside) => h("header.heading", h("h1", title), h(".actions", ...aside));
/** @type {(url: string, ...text: Child[]) => Child} */
export const outsideLink = (url, ...text) => h("a.link", { href: url, title: url, target: "_blank", rel: "noreferrer" }, ...text);

/**
 * One of the server's messages, which put commands in backticks.
 * @param {string} text
 */
export const withCode = (text) => text.split(/`([^`\n]+)`/).map((part, i) => (i % 2 ? h("code", part) : part));

/**
 * A command's or a tool's output. It can take the focus, so that the keyboard can scroll it.
 * @type {(text: string, kind?: string) => Child}
 */
export const output = (text, kind = "") => h(`pre.output.${kind}`, { tabIndex: 0 }, text);

/**
 * @param {string[]} titles One that starts with # is a number's. An empty one is a bar's, which repeats a number.
 * @param {Child[][]} rows
 */
export function table(titles, rows) {
  /** @type {(tag: string) => (content: Child, i: number) => Child} */
  const cell = (tag) => (content, i) => h(`${titles[i] ? tag : "td"}.${titles[i].startsWith("#") ? "number" : ""}`, content);
  return h(".table", { tabIndex: 0 }, h("table",
    h("thead", h("tr", titles.map((title) => title.replace("#", "")).map(cell("th")))),
    h("tbody", rows.map((row) => h("tr", row.map(cell("td")))))));
}

/**
 * Says that what was loaded is missing or out of date, and why.
 * @param {import("./state.js").Loaded<unknown>} loaded
 */
export function problem({ value, error, staleSince }) {
  if (staleSince && value) {
    return h("p.alert.outdated", { role: "alert" }, `The server has not answered since ${new Date(staleSince).toLocaleTimeString()}, so this may be out of date. `, error?.message);
  }
  if (error) return h("p.alert", { role: "alert" }, error.message);
  return value === undefined && h("p.empty.loading", staleSince ? "Still waiting for the server…" : "Loading…");
}

/**
 * Lists a call's arguments by name. Text that would not read back the same is shown as it is, so that nothing in it is hidden.
 * @param {string} text
 */
export function argumentsOf(text) {
  let values;
  try {
    values = JSON.parse(text);
  } catch {
    // A model may write anything.
  }
  const bare = (/** @type {string} */ json) => json.replace(/"(?:[^"\\]|\\.)*"/g, '""').replace(/\s/g, "");
  if (values?.constructor !== Object || bare(JSON.stringify(values)) !== bare(text)) return h("pre.arguments", { tabIndex: 0 }, exact(text));
  return h("dl.arguments", { tabIndex: 0 }, Object.entries(values).map(([name, value]) => [
    h("dt", exact(name)), h("dd", exact(typeof value === "string" ? value : JSON.stringify(value, null, 2))),
  ]));
}

/**
 * A section that is drawn, and so loads, only once it is opened.
 * @param {{title: Child, children?: Child}} props
 */
export function Disclosure({ title, children }) {
  const [opened, setOpened] = useState(false);
  return h("details", { onToggle: () => setOpened(true) }, h("summary", title), opened && h(".disclosed", children));
}

/**
 * A scrolling list that draws only the rows in view. Each row needs a key, and what can be activated in it a tabIndex of -1.
 * @param {object} props
 * @param {string} props.label
 * @param {unknown[]} props.items
 * @param {number} props.rowHeight
 * @param {(item: any) => Child} props.row
 * @param {number} [props.reveal] the index of a row to scroll to
 */
export function LongList({ label, items, rowHeight, row, reveal = -1 }) {
  const batch = 20;
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  const [scrolled, setScrolled] = useState(0);
  const onScroll = () => setScrolled(Math.floor((box.current?.scrollTop ?? 0) / rowHeight / batch) * batch);
  useLayoutEffect(() => {
    if (!box.current || reveal < 0) return;
    const top = reveal * rowHeight;
    box.current.scrollTop = Math.min(top, Math.max(box.current.scrollTop, top + rowHeight - box.current.clientHeight));
    onScroll();
  }, [reveal]);
  const first = Math.max(0, Math.min(scrolled, items.length) - batch);
  const style = { height: `${items.length * rowHeight}px`, paddingTop: `${first * rowHeight}px`, "--row": `${rowHeight}px` };
  return h(".long-list", { ref: box, onScroll, onKeyDown: arrowKeys("[tabindex='-1']"), tabIndex: 0, role: "group", "aria-label": `${label}. Use the arrow keys.` },
    h(".rows", { style }, items.slice(first, first + Math.ceil(innerHeight / rowHeight) + 3 * batch).map(row)));
}
