// The calls that wait for a person.

import { get, keepFresh, may, post, taskPath } from "./api.js";
import { fill, h } from "./dom.js";
import { firstLine, taskLink } from "./format.js";
import { alertBox, empty, form, heading, speaker } from "./parts.js";
import { argumentsOf } from "./step.js";

export const approvalsOf = (task) => task.waits.filter((wait) => wait.kind === "WAIT_KIND_APPROVAL").map((wait) => ({ task, wait }));

function approval({ task, wait }, named, decided) {
  const decide = ({ comment }, verb) => post(`${taskPath(task.id)}:${verb}`, { wait_id: wait.id, comment }).then(decided);
  return h("section.card.approval",
    h("h2", speaker(wait.session), wait.tool ? ["asks to run", h("code", wait.tool)] : "asks for a decision"),
    named && h("a", { href: taskLink(task.id) }, firstLine(task.goal)),
    h("p.prose", wait.message.replace(`${wait.tool} ${wait.arguments}: `, "")), wait.tool && argumentsOf(wait.arguments),
    may("approver") ? form(decide, h(".actions",
      // Enter in the comment must decide nothing.
      h("input", { name: "comment", placeholder: "Comment", "aria-label": "Comment", onkeydown: (event) => event.key === "Enter" && event.preventDefault() }),
      h("button.danger", { value: "reject" }, "Reject"), h("button.primary", { value: "approve" }, "Approve")))
      : h("p.dim", "Deciding takes the role approver."));
}

/** Returns a function that shows approvals in an element, and leaves the cards of those that it already shows as they are. */
export function approvalList(element, named, decided) {
  const cards = new Map();
  return (approvals) => {
    const wanted = new Map(approvals.map((one) => [`${one.task.id} ${one.wait.id}`, one]));
    for (const [key, card] of cards) if (!wanted.has(key) && cards.delete(key)) card.remove();
    for (const [key, one] of wanted) if (!cards.has(key)) cards.set(key, element.appendChild(approval(one, named, decided)));
  };
}

/** A task with a call that waits is still running while another of its agents works. */
export const askingStates = ["waiting", "running"];

async function tasksThatMayAsk(signal) {
  const tasks = [];
  let next = "";
  do {
    const page = await get("v1/tasks", { states: askingStates, page_size: 200, page_token: next }, { signal });
    tasks.push(...page.tasks);
    next = page.next_page_token;
  } while (next);
  return tasks;
}

export function inboxPage(page, signal) {
  const [cards, none, problem] = [h(".stack"), h("section.card", { hidden: true }, empty("Nothing is waiting for a decision.")), alertBox()];
  const show = approvalList(cards, true, () => refresh());
  fill(page, h(".narrow", heading("Inbox"), problem.element, cards, none));
  const refresh = keepFresh(signal, 2000, async () => {
    const approvals = (await tasksThatMayAsk(signal)).reverse().flatMap(approvalsOf);
    show(approvals);
    none.hidden = approvals.length > 0;
  }, problem.show);
}
