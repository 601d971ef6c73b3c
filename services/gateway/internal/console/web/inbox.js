// The calls that wait for a person.

import { get, may, post, taskPath } from "./api.js";
import { firstLine, taskLink } from "./format.js";
import { useState } from "./lib/hooks.js";
import { exact, h } from "./ui/dom.js";
import { argumentsOf, empty, heading, problem, speaker } from "./ui/parts.js";
import { useLoad } from "./ui/state.js";
import { SteadyButton } from "./ui/steady.js";
import { complain, tell } from "./ui/toasts.js";

/** @param {Task} task */
export const approvalsOf = (task) => task.waits.filter((wait) => wait.kind === "WAIT_KIND_APPROVAL").map((wait) => ({ task, wait }));

/**
 * Every call that waits, those of the oldest tasks first.
 * @param {AbortSignal} signal
 */
export async function loadApprovals(signal) {
  const tasks = [];
  let next = "";
  do {
    // A task with a call that waits is still running while another of its agents works.
    /** @type {TaskPage} */
    const page = await get("v1/tasks", { states: ["waiting", "running"], page_size: 200, page_token: next }, { signal });
    tasks.push(...page.tasks);
    next = page.next_page_token;
  } while (next);
  return tasks.reverse().flatMap(approvalsOf);
}

/**
 * Writes JSON one way, whatever its spacing, escapes and order of keys.
 * @param {string} json
 */
const normalised = (json) => JSON.stringify(JSON.parse(json), (_, value) =>
  (value?.constructor === Object ? Object.fromEntries(Object.keys(value).sort().map((key) => [key, value[key]])) : value));

/**
 * The server's message starts with the call. That part is left out if it only repeats the arguments on the card.
 * @param {Wait} wait
 */
function reasonOf({ message, tool, arguments: given }) {
  const [, name, json, reason] = message.match(/^(\S+) (\{(?:"(?:[^"\\]|\\.)*"|[^"])*?\}): (.*)$/s) ?? [];
  try {
    return name === tool && normalised(json) === normalised(given) ? reason : message;
  } catch {
    return message;
  }
}

/** @param {{task: Task, wait: Wait, named: boolean, refresh: () => void}} props */
function Approval({ task, wait, named, refresh }) {
  const [comment, setComment] = useState("");
  const [busy, setBusy] = useState(false);
  /** @type {(verb: string, done: string) => () => Promise<void>} */
  const decide = (verb, done) => async () => {
    setBusy(true);
    try {
      await post(`${taskPath(task.id)}:${verb}`, { wait_id: wait.id, comment });
      tell(`${done} the request of ${wait.session}.`);
    } catch (error) {
      // The card is about to go if someone else decided first, so the refusal is shown elsewhere.
      complain(/** @type {Error} */ (error));
      setBusy(false);
    }
    refresh();
  };
  return h("section.card.approval",
    h("h2", speaker(wait.session), wait.tool ? [h("span", "asks to run"), h("code", exact(wait.tool))] : h("span", "asks for a decision")),
    named && h("a.link", { href: taskLink(task.id) }, firstLine(task.goal)),
    h("p.prose", reasonOf(wait)),
    wait.tool && argumentsOf(wait.arguments),
    may("approver") ? h(".actions",
      h("input", { name: "comment", placeholder: "Comment", "aria-label": "Comment", onInput: (/** @type {{target: HTMLInputElement}} */ event) => setComment(event.target.value) }),
      h(SteadyButton, { kind: "danger", busy, act: decide("reject", "Rejected") }, "Reject"),
      h(SteadyButton, { kind: "primary", busy, act: decide("approve", "Approved") }, "Approve"))
      : h("p.dim", "Deciding takes the role approver."));
}

/**
 * @param {{task: Task, wait: Wait}[]} approvals
 * @param {{named: boolean, refresh: () => void}} options `named` adds the task's goal to each card
 */
export const approvalCards = (approvals, options) => approvals.map(({ task, wait }) => h(Approval, { key: `${task.id} ${wait.id}`, task, wait, ...options }));

export function InboxPage() {
  const loaded = useLoad("inbox", loadApprovals, { every: 2000 });
  return h(".narrow", heading("Inbox"), problem(loaded),
    approvalCards(loaded.value ?? [], { named: true, refresh: loaded.refresh }),
    loaded.value?.length === 0 && h("section.card", empty("Nothing is waiting for a decision.")));
}
