// The pieces that several pages share.

import { fill, h } from "./dom.js";

const tones = {
  running: "busy", working: "busy", verifying: "busy", preparing: "busy", delegated: "busy", "no result": "busy",
  waiting: "warn", paused: "warn", denied: "warn", interrupted: "warn", "outcome unknown": "warn",
  succeeded: "good", accepted: "good", ok: "good", passed: "good", failed: "bad",
};
export const toneOf = (word) => (Object.hasOwn(tones, word) ? tones[word] : "plain");
export const badge = (word) => h(`span.badge.${toneOf(word)}`, word);

/** Each agent keeps one colour on every page. */
export function agentColour(name) {
  const agent = name.replace(/-\d+$/, "");
  const builtIn = ["planner", "coder", "reviewer"].indexOf(agent);
  return `var(--agent-${builtIn >= 0 ? builtIn : 3 + ([...agent].reduce((sum, c) => sum + c.codePointAt(0), 0) % 3)})`;
}
export const speaker = (name) => h("span.speaker", { style: { "--agent": agentColour(name) } }, name);

export const bar = (share, colour) => h("span.bar", h("span", { style: { width: `${Math.min(100, 100 * (share || 0))}%`, background: colour } }));

export function health(score) {
  const tone = score < 60 ? "bad" : score > 85 ? "good" : "warn";
  return h("span.health", { title: "Health: under 60 needs attention, over 85 is healthy" }, bar(score / 100, `var(--${tone})`), score);
}

export const tile = (label, value, note) => h(".tile", h(".label", label), h(".value", value), note && h(".note", note));
export const card = (title, ...children) => h("section.card", h("h2", title), children);
export const empty = (...text) => h("p.empty", text);
export const heading = (title, ...aside) => h("header.heading", h("h1", title), h(".actions", aside));
export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));
export const choice = (name, options) => h("select", { name }, options.map(([value, text]) => h("option", { value }, text)));

/** A column's title that starts with # is a number's. */
export function table(titles, rows) {
  const cell = (tag) => (content, i) => h(`${tag}.${titles[i].startsWith("#") ? "number" : ""}`, content);
  return h("table", h("thead", h("tr", titles.map((title) => title.replace("#", "")).map(cell("th")))), h("tbody", rows.map((row) => h("tr", row.map(cell("td"))))));
}

/** A place for an error. show(null) clears it. */
export function alertBox() {
  const element = h("p.alert", { role: "alert" });
  const words = (error) => (error instanceof TypeError ? `The server cannot be reached (${error.message}).` : error?.message);
  return { element, show: (error) => fill(element, words(error)) };
}

/** A form that shows why it was refused, and keeps what was typed. `submit` gets the fields and the button's value. */
export function form(submit, ...children) {
  const problem = alertBox();
  const fields = h("fieldset", children);
  return h("form", {
    async onsubmit(event) {
      event.preventDefault();
      const values = Object.fromEntries(new FormData(event.target));
      fields.disabled = true;
      await submit(values, event.submitter?.value).then(() => problem.show(null), problem.show);
      fields.disabled = false;
    },
  }, fields, problem.element);
}

export function dialog(title, verb, submit, ...children) {
  const box = h("dialog", { onclose: () => box.remove() }, h("h2", title), form(
    (values) => submit(values).then(() => box.close()), children,
    h(".actions", h("button", { type: "button", onclick: () => box.close() }, "Close"), h("button.primary", verb))));
  document.querySelector("main").append(box);
  box.showModal();
}

/** A section whose content is fetched when it is first opened. */
export function lazy(title, load) {
  const body = h(".lazy", empty("Loading…"));
  let loading;
  const open = () => { loading ??= load().then((content) => fill(body, content), (error) => { loading = null; fill(body, empty(error.message)); }); };
  return h("details", { ontoggle: (event) => event.target.open && open() }, h("summary", title), body);
}
