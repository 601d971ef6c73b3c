// Where a task's time and tokens went.

import { get, viewPath } from "./api.js";
import { fill, h, svg } from "./dom.js";
import { cost, count, dollars, nanos, percent, stepLink, tokens } from "./format.js";
import { agentColour, bar, card, empty, speaker, table } from "./parts.js";

// A chart is this many units wide, and draws at most one mark of a kind in each.
const units = 1000;
const activities = ["model", "tools", "checks", "waiting"];
const colour = (activity) => `var(--${activity})`;
const key = (name, paint) => h("span.speaker", { style: { "--agent": paint } }, name);
const chart = (name, marks) => svg(`svg.${name}`, { viewBox: `0 0 ${units} 100`, preserveAspectRatio: "none" }, marks);
const mark = (href, title, shape, paint) => svg("a", { href }, svg("rect", { ...shape, style: { fill: paint } }, svg("title", title)));
const stepName = (id, step) => h("a", { href: stepLink(id, step) }, speaker(step.session), ` step ${step.step}`);

function lane(id, intervals, start, elapsed) {
  const longest = new Map();
  for (const interval of intervals) {
    const x = (units * Math.max(0, Date.parse(interval.start) - start) * 1e6) / elapsed;
    const cell = `${interval.activity} ${Math.floor(x)}`;
    if (!(longest.get(cell)?.duration_ns > interval.duration_ns)) longest.set(cell, { ...interval, x });
  }
  return chart("lane", [...longest.values()].map(({ x, lane: session, step, activity, label, duration_ns: ns }) => mark(
    step && stepLink(id, { session, step }), `${label}: ${nanos(ns)}`,
    { x, y: activity === "model" ? 8 : 52, height: 40, width: Math.max(1.5, (units * ns) / elapsed) }, colour(activity))));
}

export function timelineTab(element, id, signal) {
  return {
    async load() {
      const { start, timeline: { intervals, elapsed_ns: elapsed, totals_ns: totals, other_ns: other } } = await get(viewPath(id, "timeline"), {}, { signal });
      if (!intervals || !elapsed) return fill(element, card("Timeline", empty("Nothing has happened yet.")));
      const total = (name, paint, ns = 0) => [key(name, paint), bar(ns / elapsed, paint), nanos(ns), percent(ns, elapsed)];
      fill(element, h(".stack",
        card("Timeline", h(".lanes",
          [...Map.groupBy(intervals, (interval) => interval.lane)].map(([name, own]) => [h("span.clip", name || "harness"), lane(id, own, Date.parse(start), elapsed)]),
          h("span"), h(".axis", [0, 1, 2, 3, 4].map((quarter) => h("small", nanos((elapsed * quarter) / 4)))))),
        h(".columns",
          card("Where the time went", table(["Activity", "", "#Time", "#Share"],
            [...activities.map((name) => total(name, colour(name), totals[name])), total("queue, set-up, recovery", "var(--dim)", other)])),
          card("Slowest", table(["Where", "What", "#Time"], intervals.toSorted((a, b) => b.duration_ns - a.duration_ns).slice(0, 8).map((one) => [
            one.step ? stepName(id, { session: one.lane, step: one.step }) : one.lane || "harness", h("code.clip.short", one.label), nanos(one.duration_ns)]))))));
    },
  };
}

/** A column for each step. Past a few hundred, each column is the dearest of several. */
function columnChart(id, steps, priced) {
  const value = (step) => (priced ? step.cost_usd : step.tokens);
  const words = priced ? dollars : (n) => `${count(n)} tokens`;
  const size = Math.ceil(steps.length / 250);
  const shown = [...Map.groupBy(steps, (_, i) => Math.floor(i / size)).values()].map((group) => group.reduce((a, b) => (value(b) > value(a) ? b : a)));
  const [top, width] = [Math.max(...shown.map(value)), units / Math.max(shown.length, 16)];
  return [h("small", words(top)), chart("bars", shown.map((step, i) => {
    const height = (100 * value(step)) / (top || 1);
    return mark(stepLink(id, step), `${step.session} step ${step.step}: ${words(value(step))}`, { x: i * width, y: 100 - height, width: width * 0.8, height }, agentColour(step.session));
  })), size > 1 && h("small", `Each column is the dearest of ${size} steps.`)];
}

export function costTab(element, id, signal) {
  return {
    async load() {
      const { columns, cost: { total, agents, steps, waste } } = await get(viewPath(id, "cost"), {}, { signal });
      if (!columns.length) return fill(element, card("Cost", empty("Nothing has been spent yet.")));
      const priced = total.cost_usd > 0 && !total.unpriced;
      fill(element, h(".stack",
        card(priced ? "Cost by step" : "Tokens by step", columnChart(id, columns, priced)),
        h(".columns",
          h(".stack",
            card("By agent", table(["Agent", "", "#Steps", "#Tokens", "#Cached", "#Cost"], agents.map(({ agent, usage }) => [
              speaker(agent), bar(tokens(usage) / tokens(total), agentColour(agent)), count(usage.steps), count(tokens(usage)), count(usage.cache_read_tokens), cost(usage)]))),
            card("Waste", waste?.length ? table(["From", "What", "#Times", "#Bytes"], waste.map((one) => [
              stepName(id, { session: one.session, step: one.steps[0] }), [h("code.clip.short", one.subject), h("small", one.kind)], count(one.steps.length), count(one.bytes)]))
              : empty("No repeated reads or repeated failures."))),
          card("Dearest steps", table(["Step", "Intent", "#Tokens", "#Cost"], steps.map((step) => [
            stepName(id, step), h("code.clip.short", step.intent), count(tokens(step.usage)), cost(step.usage)]))))));
    },
  };
}
