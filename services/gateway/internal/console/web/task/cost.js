// Where a task's tokens went.

import { get, viewPath } from "../api.js";
import { cost, count, dollars, fullCount, stepLink, taskLink, tokens } from "../format.js";
import { h } from "../ui/dom.js";
import { agentColour, bar, card, empty, problem, speaker, table, tile } from "../ui/parts.js";
import { useLoad } from "../ui/state.js";
import { chart, mark, stepName, units } from "./chart.js";

const mostColumns = 250;
const amounts = /** @type {const} */ (["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cost_usd", "steps", "estimated_requests"]);

/**
 * @param {{usage?: Usage}[]} spenders
 * @returns {Usage}
 */
const sum = (spenders) => ({
  ...Object.fromEntries(amounts.map((name) => [name, spenders.reduce((total, { usage }) => total + Number(usage?.[name] ?? 0), 0)])),
  unpriced: spenders.some(({ usage }) => usage?.unpriced),
});

/**
 * A column for each step, or for each run of steps if there are many.
 * @type {(id: string, steps: StepRow[], value: (usage?: Usage) => number, words: (n: number) => string) => Child}
 */
function columnChart(id, steps, value, words) {
  const size = Math.ceil(steps.length / mostColumns);
  const columns = [...Map.groupBy(steps, (_, i) => Math.floor(i / size)).values()].map((run) => ({ first: run[0], amount: value(sum(run)) }));
  const [top, width] = [Math.max(...columns.map(({ amount }) => amount)), units / Math.max(columns.length, 16)];
  return [
    h("small", words(top)),
    chart("bars", "Spending by step", columns.map(({ first, amount }, i) => {
      const height = (100 * amount) / (top || 1);
      const title = `${size > 1 ? "From " : ""}${first.session} step ${first.step}: ${words(amount)}`;
      return mark(stepLink(id, first), title, agentColour(first.session), { x: i * width, y: 100 - height, width: width * 0.8, height });
    })),
    h("small", size > 1 && `Each column is ${size} steps. `, "A compaction counts in the step before it."),
  ];
}

/** @param {{id: string, seq: number}} props */
function WasteCard({ id, seq }) {
  /** @type {import("../ui/state.js").Loaded<Waste[]>} */
  const loaded = useLoad("waste", (signal) => get(viewPath(id, "waste"), {}, { signal }), { version: seq });
  const rows = loaded.value?.map((one) => [stepName(id, one), [h("code.clip.short", one.subject), h("small", one.kind)], count(one.times), count(one.bytes)]);
  if (!rows) return card("Waste", problem(loaded));
  return card("Waste", rows.length ? table(["From", "What", "#Times", "#Bytes"], rows) : empty("No repeated reads or repeated failures."));
}

/** @param {{followed: import("./follow.js").Followed}} props */
export function CostTab({ followed: { task, seq, sessions, inherited, steps: all } }) {
  const steps = all.filter((step) => step.usage);
  const parent = task.forked_from?.task_id;
  const forkNote = parent && inherited && h("p.notice.plain",
    `The steps before the fork cost ${cost(inherited)}. They count in `, h("a.link", { href: taskLink(parent, "cost") }, parent), ", not here.");
  if (!steps.length) return [forkNote, card("Cost", empty("Nothing has been spent yet."))];

  const total = sum(sessions);
  const priced = Number(total.cost_usd) > 0 && !total.unpriced;
  const value = priced ? (/** @type {Usage | undefined} */ usage) => usage?.cost_usd ?? 0 : tokens;
  const agents = [...Map.groupBy(sessions, (session) => session.agent)].map(([agent, own]) => ({ agent, usage: sum(own) }));
  return [
    forkNote,
    h(".tiles.card", tile("Total", cost(total)), tile("Input", fullCount(total.input_tokens), "not cached"), tile("Cache writes", fullCount(total.cache_write_tokens)),
      tile("Output", fullCount(total.output_tokens), "with reasoning"), tile("Cache reads", fullCount(total.cache_read_tokens), "not counted as tokens")),
    card(priced ? "Cost by step" : "Tokens by step", columnChart(task.id, steps, value, priced ? dollars : (n) => `${count(n)} tokens`)),
    h(".columns",
      h(".stack",
        card("By agent", table(["Agent", "", "#Steps", "#Tokens", "#Cached", "#Cost"], agents.map(({ agent, usage }) => [
          speaker(agent), bar(value(usage) / value(total), agentColour(agent)), count(usage.steps), count(tokens(usage)), count(usage.cache_read_tokens), cost(usage)]))),
        h(WasteCard, { id: task.id, seq })),
      card("Dearest steps", table(["Step", "Intent", "#Tokens", "#Cost"], steps.toSorted((a, b) => value(b.usage) - value(a.usage)).slice(0, 12).map((step) => [
        stepName(task.id, step), h("code.clip.short", step.intent), count(tokens(step.usage)), cost(step.usage)])))),
  ];
}
