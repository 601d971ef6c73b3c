// One task: its state and controls above, and a tab below.

import { cost, count, duration, elapsed, ended, firstLine, isWebAddress, plural, stateOf, stepLink, taskLink, tokens } from "../format.js";
import { approvalCards, approvalsOf } from "../inbox.js";
import { useEffect } from "../lib/hooks.js";
import { AttemptsTab } from "../review/attempts.js";
import { ReviewTab } from "../review/page.js";
import { group, h } from "../ui/dom.js";
import { badge, health, outsideLink, problem, withCode } from "../ui/parts.js";
import { CallTreeTab } from "./calltree.js";
import { controls } from "./controls.js";
import { CostTab } from "./cost.js";
import { useTask } from "./follow.js";
import { StepsTab } from "./steps.js";
import { TimelineTab } from "./timeline.js";

/** @typedef {import("./follow.js").Followed} Followed */

/** @type {{name: string, title: string, Tab: (props: {followed: Followed, address: string[]}) => Child}[]} */
const tabs = [
  { name: "review", title: "Review", Tab: ReviewTab },
  { name: "attempts", title: "Attempts", Tab: AttemptsTab },
  { name: "steps", title: "Steps", Tab: StepsTab },
  { name: "timeline", title: "Timeline", Tab: TimelineTab },
  { name: "tree", title: "Call tree", Tab: CallTreeTab },
  { name: "cost", title: "Cost", Tab: CostTab },
];

/** @param {Followed} followed */
function stateWord({ task, stale, stopping }) {
  if (stale && !ended(task)) return "unknown";
  if (stopping) return stopping === "paused" ? "pausing" : "stopping";
  return stateOf(task);
}

/** @param {Followed} followed */
function title(followed) {
  const { task } = followed;
  const fork = task.forked_from;
  return h(".head",
    h(".title", h("span", { role: "status" }, badge(stateWord(followed))), h("h1", firstLine(task.goal))),
    h("p.meta", h("code", task.id), h("span", task.pipeline), h("span", `by ${task.submitted_by}`),
      fork && h("a.link", { href: stepLink(fork.task_id, fork) }, `forked from ${fork.task_id} at step ${fork.step}`),
      isWebAddress(task.trace_url) && outsideLink(task.trace_url, "Open the trace")),
    firstLine(task.goal) !== task.goal.trim() && h("details", h("summary", "The whole goal"), h("p.prose", task.goal)));
}

/** @param {Followed} followed */
function figures({ task, now }) {
  const { usage } = task;
  // Each revision has the limits anew, so the total cannot be set against them.
  const limits = task.revisions.length ? undefined : task.limits;
  /** @type {(label: string, value: Child, note?: Child) => Child} */
  const figure = (label, value, note) => h("div", { "data-figure": label }, h("dt", label), h("dd", h("strong", value), note && h("small", note)));
  return h("dl.figures",
    figure("Steps", count(usage?.steps), Number(limits?.steps) > 0 && `of ${count(limits?.steps)}`),
    figure("Tokens", count(tokens(usage)), Number(limits?.tokens) > 0 && `of ${count(limits?.tokens)}`),
    figure("Cost", cost(usage), Number(limits?.cost_usd) > 0 && `of $${limits?.cost_usd}`),
    figure("Time", duration(elapsed(task, now))),
    figure("Health", health(task.health), task.setbacks > 0 && plural(task.setbacks, "setback")));
}

/** @param {Followed} followed */
function notices({ task, stopping, messages }) {
  const { failure, waits, unconfirmed_calls: unconfirmed } = task;
  const unread = ended(task) ? [] : messages.filter((message) => !message.read_by);
  const when = stateOf(task) === "paused" ? "once the task is resumed" : "at their next step";
  return [
    failure && h("p.notice.bad", h("code", failure.reason), ": ", withCode(failure.message)),
    stopping === "paused" && h("p.notice.warn", "Pausing: the agents finish their current steps first."),
    waits.filter((wait) => wait.kind !== "WAIT_KIND_APPROVAL").map((wait) => h("p.notice.warn", `Waiting: ${wait.message}`)),
    unconfirmed.length > 0 && h("p.notice.warn", `These calls were interrupted and may have taken effect: ${unconfirmed.join(", ")}`),
    unread.map((message) => h("p.notice.busy.unread", `Queued for the agents to read ${when}: “${firstLine(message.text)}”`)),
  ];
}

/** @param {{id: string, address: string[]}} props */
export function TaskPage({ id, address: [tabName, ...address] }) {
  const { loaded, followed } = useTask(id);
  const goal = followed?.task.goal;
  useEffect(() => { document.title = goal ? `${firstLine(goal)} · Pi-Harness` : "Pi-Harness"; }, [goal]);
  if (!followed) return problem(loaded);

  const { task, refresh } = followed;
  const offered = tabs.filter(({ name }) => name !== "attempts" || task.attempts.length);
  const current = offered.find(({ name }) => name === tabName) ?? offered[0];
  return group(id,
    h("header.heading", title(followed), h(".actions", controls(followed))),
    problem(loaded),
    approvalCards(approvalsOf(task), { named: false, refresh }),
    notices(followed),
    h(".tab-bar",
      h("nav.tabs", { "aria-label": "Views of the task" },
        offered.map(({ name, title }) => h("a", { key: name, href: taskLink(id, name), "aria-current": name === current.name ? "page" : undefined }, title))),
      figures(followed)),
    h(`.tab.${current.name}`, { key: current.name }, h(current.Tab, { followed, address })));
}
