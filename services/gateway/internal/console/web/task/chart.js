// What the timeline and the cost chart share.

import { stepLink } from "../format.js";
import { h } from "../ui/dom.js";
import { speaker } from "../ui/parts.js";

/** A chart is this many units wide, and 100 high. */
export const units = 1000;

/**
 * The tables beside a chart and the list of steps say the same for those who use no pointer.
 * @type {(kind: string, label: string, marks: Child) => Child}
 */
export const chart = (kind, label, marks) => h(`svg.${kind}`, { viewBox: `0 0 ${units} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label }, marks);

/** @type {(link: string | undefined, title: string, colour: string, shape: Record<string, number>) => Child} */
export const mark = (link, title, colour, shape) => h(
  link ? "rect.linked" : "rect", { ...shape, style: { fill: colour }, onClick: link && (() => location.assign(link)) }, h("title", title));

/** @type {(id: string, step: StepName) => Child} */
export const stepName = (id, step) => h("a", { href: stepLink(id, step) }, speaker(step.session), ` step ${step.step}`);
