// What the agents are doing at this moment.

import { atRest, stepLink } from "../format.js";
import { useLayoutEffect, useRef } from "../lib/hooks.js";
import { h } from "../ui/dom.js";
import { useStore } from "../ui/state.js";
import { Graph } from "./graph.js";

/** @typedef {import("./follow.js").Followed} Followed */

/** @param {StepRow | undefined} step */
const runningCall = (step) => step?.calls?.find((call) => call.outcome === "no result");

/**
 * One line of a fixed height, so that nothing below it moves.
 * @param {{followed: Followed}} props
 */
function LiveLine({ followed: { task, steps, live } }) {
  /** @type {(step: StepName, doing: string, text: string, newest?: boolean) => Child} */
  const line = (step, doing, text, newest) => h("p.live",
    h("a", { href: stepLink(task.id, step) }, h("strong", `${step.session} ${doing}`)), h(newest ? "span.newest" : "span.clip", h("span", text)));
  for (const preview of useStore(live).toReversed()) {
    const step = steps.findLast(({ session }) => session === preview.session);
    if (step && step.step > preview.step) continue;
    if (preview.output && runningCall(step)) return line(preview, "is running", preview.output.trimEnd().split("\n").pop()?.slice(-300) ?? "", true);
    if (preview.words && !(step?.step === preview.step && step.replied)) return line(preview, "is writing", preview.words.slice(-300), true);
  }
  const last = steps.at(-1);
  return last ? line(last, `is at step ${last.step}`, last.replied ? last.intent : "waiting for the model") : h("p.live", "No agent has begun.");
}

/** @param {Followed} followed */
export const pipelineCard = (followed) => h("section.card.flush", h(Graph, { task: followed.task }), !atRest(followed.task) && h(LiveLine, { followed }));

/**
 * The words of a reply that is still streaming, or the output of a command that is still running.
 * @param {{live: Followed["live"], step: StepName, part: "words" | "output"}} props
 */
export function LiveText({ live, step, part }) {
  const text = useStore(live).find((one) => one.session === step.session && one.step === step.step)?.[part];
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  const atEnd = !box.current || box.current.scrollHeight - box.current.scrollTop - box.current.clientHeight < 4;
  useLayoutEffect(() => {
    if (atEnd) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [text]);
  return text ? h("pre.output.streaming", { ref: box, tabIndex: 0 }, text) : null;
}
