// How tasks and tools have fared.

import { get } from "./api.js";
import { count, dollars, duration, percent, plural } from "./format.js";
import { listLink } from "./list.js";
import { h } from "./ui/dom.js";
import { bar, card, empty, heading, problem, table, tile } from "./ui/parts.js";
import { useLoad } from "./ui/state.js";

/** @param {Audit} audit */
function draw({ tasks, tools, tool_tasks: toolTasks }) {
  const { succeeded = 0, failed = 0 } = tasks.states;
  /** @type {(label: string, spread: Spread, words: (n: number) => string) => Child} */
  const spread = (label, { count: n, p50, p95 }, words) => tile(label, n ? words(p50) : "–", n ? `P95 ${words(p95)}` : "none measured");
  const seconds = (/** @type {number} */ s) => duration(1000 * s);
  const failures = Object.entries(tasks.failures).sort((a, b) => b[1] - a[1]);
  const troubled = tools.filter((tool) => tool.failed + tool.denied).sort((a, b) => b.failed + b.denied - a.failed - a.denied);
  return [
    h(".tiles.card", tile("Newest tasks", count(tasks.tasks), `${count(failed)} failed`),
      tile("Success rate", percent(succeeded, succeeded + failed), "of those succeeded or failed"),
      spread("Median time", tasks.seconds, seconds), spread("Median tokens", tasks.tokens, count), spread("Median cost", tasks.cost_usd, dollars)),
    card(`Top tools, in the newest ${plural(toolTasks, "task")}`, tools.length ? table(["Tool", "", "#Calls", "#Success", "#Median", "#P95", "#Slowest"],
      tools.map((tool) => [h("code", tool.tool), bar(tool.calls / tools[0].calls, "var(--accent)"), count(tool.calls), percent(tool.success_rate, 1),
        ...[tool.seconds.p50, tool.seconds.p95, tool.seconds.max].map(seconds)])) : empty("No tool has been called.")),
    h(".columns",
      card("Why tasks failed", failures.length ? table(["Reason", "", "#Tasks"],
        failures.map(([reason, n]) => [h("a", { href: listLink({ state: "failed" }) }, h("code", reason)), bar(n / failed, "var(--bad)"), count(n)])) : empty("No task has failed.")),
      card("Tool errors", troubled.length ? table(["Tool", "#Failed", "#Denied"],
        troubled.map((tool) => [h("code", tool.tool), count(tool.failed), count(tool.denied)])) : empty("No call has failed or been denied."))),
  ];
}

export function AuditPage() {
  const loaded = useLoad("audit", (signal) => get("console/api/audit", {}, { signal }));
  return [heading("Audit"), problem(loaded), loaded.value && draw(loaded.value)];
}
