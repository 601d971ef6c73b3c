// A task's steps in order, with one in full.

import { get, viewPath } from "../api.js";
import { atRest, duration, firstLine, stepLink, taskLink, unmarked } from "../format.js";
import { useLayoutEffect, useRef, useState } from "../lib/hooks.js";
import { h } from "../ui/dom.js";
import { agentColour, empty, LongList, problem } from "../ui/parts.js";
import { useLoad } from "../ui/state.js";
import { pipelineCard } from "./live.js";
import { StepDetail } from "./step.js";

/** @typedef {import("./follow.js").Followed} Followed */

/**
 * Finds the steps that mention a text. The server searches, since it has their whole output, and only those that changed.
 * @param {Followed} followed
 * @param {string} text
 * @returns {import("../ui/state.js").Loaded<{seq: number, indexes: Set<number>} | null>}
 */
const useMatches = ({ task, seq }, text) => useLoad(text, async (signal, last) => {
  if (!text) return null;
  const found = await get(viewPath(task.id, "matches"), { text, after: last?.seq }, { signal });
  return { seq: found.seq, indexes: new Set([...(last?.indexes ?? []), ...found.indexes]) };
}, { version: text && seq });

/** @type {(id: string, step: StepRow, selected: boolean) => Child} */
const stepRow = (id, step, selected) => h("a.step-row", {
  key: step.index, href: stepLink(id, step), tabIndex: -1, "aria-current": selected || undefined, style: { "--agent": agentColour(step.session) },
},
h("span.ordinal", step.step),
h(".clip", h("code.clip", step.intent), h("small.clip", h("span.name", step.session), " ", step.setback ? h("span.bad", firstLine(step.setback)) : unmarked(step.words))),
step.troubled && h(`span.flag.${step.setback ? "failed" : ""}`, { role: "img", "aria-label": "Trouble", title: "An error, a refusal, a recovery or a setback" }, "!"),
h("small", duration(step.ms)));

/** @param {{followed: Followed, address: string[]}} props */
export function StepsTab({ followed, address: [session, number] }) {
  const { task, steps } = followed;
  const [text, setText] = useState("");
  const [onlyTrouble, setOnlyTrouble] = useState(false);
  const matches = useMatches(followed, text.trim());
  const listed = steps.filter((step) => (step.troubled || !onlyTrouble) && (matches.value?.indexes.has(step.index) ?? true));

  // An address without a step's number means the newest, until the person starts to read.
  const selected = steps.findLast((step) => !session || (step.session === session && (!number || String(step.step) === number)));
  const detail = useRef(/** @type {HTMLElement | null} */ (null));
  const pinned = useRef("");
  function pin() {
    if (number || !selected || atRest(task)) return;
    pinned.current = stepLink(task.id, selected);
    location.replace(pinned.current);
  }
  // On a narrow screen the step is below the list.
  const [drawn, setDrawn] = useState(false);
  useLayoutEffect(() => {
    const top = detail.current?.getBoundingClientRect().top ?? 0;
    if (session && location.hash !== pinned.current && (top < 0 || top > innerHeight / 2)) detail.current?.scrollIntoView();
  }, [session, number, drawn]);

  const missing = session ? `This task has no ${number ? `step ${number} of` : "step of"} ${session}.` : "No step has begun.";
  return [
    pipelineCard(followed),
    h(".step-columns", { onPointerDown: pin, onWheel: pin, onFocusIn: pin },
      h("section.card.flush.index",
        h(".actions",
          h("input", { type: "search", name: "filter", placeholder: "Filter steps", "aria-label": "Filter steps", onInput: (/** @type {{target: HTMLInputElement}} */ event) => setText(event.target.value) }),
          h("label.check", h("input", { type: "checkbox", name: "trouble", onChange: () => setOnlyTrouble(!onlyTrouble) }), "Trouble"),
          !atRest(task) && h("a.button", { href: taskLink(task.id, "steps"), "aria-current": !session || undefined, title: "Always show the newest step" }, "Follow")),
        matches.error && problem(matches),
        listed.length === 0 && steps.length > 0 && empty("No step matches."),
        h(LongList, { label: "Steps", items: listed, rowHeight: 54, reveal: selected ? listed.indexOf(selected) : -1, row: (/** @type {StepRow} */ step) => stepRow(task.id, step, step === selected) })),
      h("section.card.detail", { ref: detail }, selected ? h(StepDetail, { followed, row: selected, onDrawn: () => setDrawn(true) }) : empty(missing))),
  ];
}
