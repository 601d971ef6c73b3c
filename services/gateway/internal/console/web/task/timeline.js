// Where a task's time went.

import { duration, elapsed, percent, stepLink } from "../format.js";
import { h } from "../ui/dom.js";
import { bar, card, empty, speaker, table } from "../ui/parts.js";
import { chart, mark, stepName, units } from "./chart.js";

const activities = ["model", "compaction", "tools", "checks", "waiting"];
const colour = (/** @type {string} */ activity) => `var(--${activity})`;

/** @typedef {Span & {step?: StepRow}} Placed */

/**
 * Divides the time among the activities. A moment in which several were under way is shared equally, so the parts add up to the whole.
 * @param {Placed[]} spans
 */
function shareOut(spans) {
  const edges = spans.flatMap(({ activity, start, ms }) => [{ at: start, activity, change: 1 }, { at: start + ms, activity, change: -1 }]);
  const underWay = Object.fromEntries(activities.map((name) => [name, 0]));
  const shares = { ...underWay };
  let [last, busy] = [0, 0];
  for (const { at, activity, change } of edges.sort((a, b) => a.at - b.at)) {
    if (busy > 0) for (const name of activities) shares[name] += ((at - last) * underWay[name]) / busy;
    underWay[activity] += change;
    busy += change;
    last = at;
  }
  return shares;
}

/** @type {(id: string, name: string, spans: Placed[], total: number) => Child} */
function lane(id, name, spans, total) {
  const longest = new Map();
  for (const span of spans) {
    const cell = `${span.activity} ${Math.floor((units * span.start) / total)}`;
    if (!(longest.get(cell)?.ms > span.ms)) longest.set(cell, span);
  }
  return chart("lane", `What ${name} did over time`, [...longest.values()].map(({ start, ms, step, activity, label }) => mark(
    step && stepLink(id, step), `${label}: ${duration(ms)}`, colour(activity),
    { x: (units * start) / total, y: activity === "model" || activity === "compaction" ? 8 : 52, height: 40, width: Math.max(1.5, (units * ms) / total) })));
}

/** @param {{followed: import("./follow.js").Followed}} props */
export function TimelineTab({ followed: { task, now, steps, spans: others } }) {
  // The same clock as the page's header: from the task's own creation.
  const [created, total] = [Date.parse(task.create_time), elapsed(task, now)];
  /** @type {Placed[]} */
  const spans = [...steps.flatMap((step) => step.spans?.map((span) => ({ ...span, step })) ?? []), ...others].flatMap((span) => {
    const [start, end] = [Math.max(0, span.start - created), Math.min(total, span.start + span.ms - created)];
    return end > start ? [{ ...span, start, ms: end - start }] : [];
  });
  if (!spans.length) return card("Timeline", empty("Nothing has happened yet."));

  const shares = shareOut(spans);
  const busy = Object.values(shares).reduce((sum, ms) => sum + ms);
  const added = spans.reduce((sum, span) => sum + span.ms, 0);
  /** @type {(name: string, paint: string, ms: number) => Child[]} */
  const row = (name, paint, ms) => [speaker(name, paint), bar(ms / total, paint), duration(ms), percent(ms, total)];
  return [
    card("Timeline", h(".lanes",
      [...Map.groupBy(spans, (span) => span.lane || "harness")].map(([name, own]) => [h("span.clip", name), lane(task.id, name, own, total)]),
      h("span"), h(".axis", [0, 1, 2, 3, 4].map((quarter) => h(`small.${quarter % 2 ? "wide-only" : ""}`, duration((total * quarter) / 4)))))),
    h(".columns",
      card("Where the time went",
        table(["Activity", "", "#Time", "#Share"], [
          ...activities.map((name) => row(name, colour(name), shares[name])), row("queue, set-up, recovery", "var(--dim)", total - busy),
          [h("strong", "Total"), null, h("strong", duration(total)), "100%"],
        ]),
        added > 1.01 * busy && h("small", `Work ran in parallel, and comes to ${duration(added)} if added up. Here, things that overlap share their time equally.`)),
      card("Slowest", table(["Where", "What", "#Time"], spans.toSorted((a, b) => b.ms - a.ms).slice(0, 8).map((span) => [
        span.step ? stepName(task.id, span.step) : span.lane || "harness", h("code.clip.short", span.label), duration(span.ms)])))),
  ];
}
