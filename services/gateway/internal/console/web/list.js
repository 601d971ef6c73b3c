// The list of tasks.

import { get, keepFresh } from "./api.js";
import { fill, h, redrawer } from "./dom.js";
import { ago, cost, count, duration, elapsed, ended, firstLine, stateOf, taskLink, tokens } from "./format.js";
import { alertBox, badge, empty, heading, health, table } from "./parts.js";

const filters = ["", "running", "waiting", "paused", "succeeded", "failed", "cancelled"];

const row = (task) => [
  badge(stateOf(task)),
  h("a.goal", { href: taskLink(task.id) }, h("strong", firstLine(task.goal)),
    h("small", h("code", task.id), ` · ${task.pipeline}`, task.forked_from && " · fork", task.failure && ` · ${task.failure.reason}`)),
  health(task.health), count(task.usage?.steps), count(tokens(task.usage)), cost(task.usage),
  ended(task) ? duration(elapsed(task)) : "–", h("span.dim", { title: task.create_time }, ago(task.create_time)),
];

export function listPage(page, signal, state = "") {
  const [body, problem, pageTokens] = [h("section.card.flush.tasks"), alertBox(), [""]];
  const turn = (text, change) => h("button", { onclick() { change(); refresh(); } }, text);
  const draw = redrawer(body, ({ tasks, next_page_token: next }) => [
    tasks.length ? table(["State", "Goal", "Health", "#Steps", "#Tokens", "#Cost", "#Took", "#Submitted"], tasks.map(row))
      : empty(state ? `No task is ${state}.` : ["No tasks yet. Submit one here, or with ", h("code", "pi-harness run"), "."]),
    (next || pageTokens.length > 1) && h(".actions.pager",
      pageTokens.length > 1 && turn("Newer", () => pageTokens.length > 1 && pageTokens.pop()),
      next && turn("Older", () => pageTokens.at(-1) !== next && pageTokens.push(next))),
  ]);
  fill(page, heading("Tasks", h("nav.pills", filters.map((name) => h("a", { href: name ? `#//${name}` : "#/", "aria-current": name === state && "page" }, name || "all")))), problem.element, body);
  const refresh = keepFresh(signal, 2000, async () => {
    draw({ ...await get("v1/tasks", { states: state, page_size: 50, page_token: pageTokens.at(-1) }, { signal }), minute: new Date().getMinutes() });
  }, problem.show);
}
