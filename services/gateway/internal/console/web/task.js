// One task: its state and controls above, and a tab below. It follows the task while that runs.

import { get, keepFresh, may, post, requestId, sleep, taskPath, watch } from "./api.js";
import { changesTab } from "./changes.js";
import { costTab, timelineTab } from "./charts.js";
import { fill, h, redrawer } from "./dom.js";
import { cost, count, duration, elapsed, ended, firstLine, plural, stateOf, stepLink, taskLink, tokens } from "./format.js";
import { graph, handoffsOf } from "./graph.js";
import { approvalList, approvalsOf } from "./inbox.js";
import { alertBox, badge, choice, dialog, field, health, tile } from "./parts.js";
import { stepsTab, treeTab } from "./steps.js";
import { limitFields, limitsOf, modelChoice } from "./submit.js";

// A tab is made from its element, the task's id and a signal. It has load(task), and may have go(...address).
const tabs = new Map([["steps", ["Steps", stepsTab]], ["timeline", ["Timeline", timelineTab]], ["tree", ["Call tree", treeTab]],
  ["cost", ["Cost", costTab]], ["changes", ["Changes and checks", changesTab]]]);

function steer(task, act) {
  const id = requestId();
  const sessions = [...new Set(task.handoffs.filter((handoff) => handoff.phase === "working").map((handoff) => handoff.session))];
  const modes = [["UNSPECIFIED", "Before the next model request"], ["INTERRUPT", "Now, stopping the current step"], ["FOLLOW_UP", "When the agent would finish"],
    ["COMPACT", "Compact the conversation, guided by this"], ...(task.spec.interactive ? [["FINISH", "Finish and verify"]] : [])];
  dialog("Steer", "Send", (values) => act("steer", { ...values, request_id: id }),
    field("Message", h("textarea", { name: "text", rows: 4 })),
    field("When", choice("mode", modes.map(([mode, text]) => [`STEERING_MODE_${mode}`, text]))),
    h(".columns", field("To", choice("session", [["", "Every working agent"], ...sessions.map((name) => [name, name])])), field("Model", modelChoice("Unchanged"))));
}

function resume(task, act) {
  if (!task.failure?.reason.startsWith("quota_")) return act("resume");
  return dialog("Resume with higher limits", "Resume", (values) => act("resume", { limits: limitsOf(values) }), h("p", task.failure.message), limitFields("unchanged"));
}

function controls(state, latest, act) {
  const refused = (error) => dialog("That was refused", "OK", async () => {}, h("p", error.message));
  const button = (text, press) => h("button", { onclick: () => press(latest(), act)?.catch(refused) }, text);
  const cancel = h("button.danger", { onclick: () => dialog("Cancel this task?", "Cancel task", () => act("cancel"),
    h("p", "Its commands stop now. Finished steps are kept, and the task can be resumed.")) }, "Cancel");
  switch (state) {
    case "succeeded": return [];
    case "paused": return [button("Resume", resume), cancel];
    case "failed": case "cancelled": return [button("Resume", resume)];
    default: return [button("Steer", steer), button("Pause", () => act("pause")), cancel];
  }
}

function title(task) {
  const fork = task.forked_from;
  return [
    h(".title", badge(stateOf(task)), h("h1", firstLine(task.goal))),
    h("p.meta", h("code", task.id), h("span", task.pipeline), h("span", `by ${task.submitted_by}`),
      fork && h("a", { href: stepLink(fork.task_id, fork) }, `forked from ${fork.task_id} at step ${fork.step}`),
      /^https?:\/\//.test(task.trace_url) && h("a", { href: task.trace_url, target: "_blank", rel: "noreferrer" }, "Open the trace")),
    firstLine(task.goal) !== task.goal.trim() && h("details", h("summary", "The whole goal"), h("p.prose", task.goal)),
  ];
}

function tiles(task) {
  const { usage, limits, last_verification: verification } = task;
  const changes = verification?.changes ?? [];
  const omitted = verification?.omitted_changes ?? { files: 0, lines_added: 0, lines_removed: 0 };
  const sum = (key) => changes.reduce((total, change) => total + change[key], omitted[key]);
  const verdict = task.result ? (task.result.verified ? h("span.good", "Verified") : h("span.warn", "Not verified")) : "–";
  return [
    tile("Health", health(task.health), plural(task.setbacks, "setback")),
    tile("Steps", count(usage?.steps), Number(limits?.steps) ? `of ${count(limits.steps)}` : null),
    tile("Tokens", count(tokens(usage)), Number(limits?.tokens) ? `of ${count(limits.tokens)}` : null),
    tile("Cost", cost(usage), limits?.cost_usd ? `of $${limits.cost_usd}` : null),
    tile("Time", duration(elapsed(task)), ended(task) ? null : "so far"),
    tile("Result", verdict, verification && `${plural(changes.length + omitted.files, "file")}, +${sum("lines_added")} −${sum("lines_removed")}`),
  ];
}

const notices = ({ failure, waits, unconfirmed, result }) => [
  result?.verdict && h(result.verified ? "p.notice.good" : "p.notice.warn", result.verdict),
  (result?.verification.proof?.changed_tests ?? []).map(({ test, reason }) => h("p.notice.warn", h("code", test), " ", reason)),
  result?.verification.proof?.untouched.length > 0 && h("p.notice", `No check read: ${result.verification.proof.untouched.join(", ")}`),
  failure && h("p.notice.bad", h("code", failure.reason), " ", failure.message),
  waits.filter((wait) => wait.kind !== "WAIT_KIND_APPROVAL").map((wait) => h("p.notice.warn", `Waiting: ${wait.message}`)),
  unconfirmed.length > 0 && h("p.notice.warn", `These calls were interrupted and may have taken effect: ${unconfirmed.join(", ")}`),
];

export function taskPage(page, signal, id) {
  const [head, actions, figures, flow, notes, approvals, live, body] = [".head", ".actions", ".tiles", ".flow", ".stack", ".stack", "p.live", ".tab"].map((name) => h(name));
  const problem = alertBox();
  const links = h("nav.tabs", [...tabs].map(([name, [text]]) => h("a", { href: taskLink(id, name), "data-tab": name }, text)));
  const content = h(".stack", { hidden: true }, h("header.heading", head, actions), notes, approvals, h("section.card.flush", figures, flow, live), links, body);
  fill(page, problem.element, content);

  let task, tab, watching;
  const act = (verb, request) => post(`${taskPath(id)}:${verb}`, request).then(() => refresh());
  const drawHead = redrawer(head, title);
  const drawActions = redrawer(actions, (state) => may("submitter") && controls(state, () => task, act));
  const [drawFlow, drawNotes] = [redrawer(flow, (handoffs) => graph(id, handoffs)), redrawer(notes, notices)];
  const showApprovals = approvalList(approvals, false, () => refresh());

  let preview = {};
  function onItem(more) {
    if (!more) return refresh();
    if (more.output) {
      preview = { at: Date.now() };
      return fill(live, h("strong", `${more.session} is running a command `), more.output.trimEnd().split("\n").pop().slice(-180));
    }
    const same = more.session === preview.session && more.step === preview.step;
    preview = { ...more, words: ((same ? preview.words : "") + more.reasoning + more.text).slice(-180), at: Date.now() };
    fill(live, h("strong", `${more.session} is writing `), preview.words);
  }

  const refresh = keepFresh(signal, 2000, async () => {
    await sleep(0); // The address picks a tab first.
    task = await get(taskPath(id), {}, { signal });
    const { goal, state, pipeline, submitted_by, forked_from, trace_url } = task;
    document.title = `${firstLine(goal)} · Pi-Harness`;
    content.hidden = false;
    drawHead({ id, goal, state, pipeline, submitted_by, forked_from, trace_url });
    drawActions(stateOf(task));
    drawFlow(handoffsOf(task));
    drawNotes({ failure: task.failure, waits: task.waits, unconfirmed: task.unconfirmed_calls, result: task.result });
    fill(figures, tiles(task));
    showApprovals(approvalsOf(task));
    if (ended(task) || Date.now() - preview.at > 1500) fill(live);
    // The stream only shortens the wait: whatever it misses, the next load finds, and opens it again.
    if (!ended(task)) watching ??= watch(id, task.last_seq, signal, onItem).catch(() => {}).then(() => { watching = null; });
    const [shown, seq] = [tab, task.last_seq];
    if (shown.seq !== seq) await shown.load(task);
    shown.seq = seq;
  }, problem.show);

  return (name, ...rest) => {
    name = tabs.has(name) ? name : "steps";
    for (const link of links.children) link.ariaCurrent = link.dataset.tab === name ? "page" : null;
    if (tab?.name !== name) {
      const element = h(`.${name}`);
      fill(body, element);
      tab = { name, ...tabs.get(name)[1](element, id, signal) };
      refresh();
    }
    tab.go?.(...rest);
  };
}
