// One step in full: what the agent had in front of it, what it said, and what it did.

import { get, may, postOnce, taskPath, viewPath } from "../api.js";
import { atRest, cost, count, duration, plural, taskLink, tokens } from "../format.js";
import { useLayoutEffect } from "../lib/hooks.js";
import { Files, useDiff } from "../review/files.js";
import { group, h, save } from "../ui/dom.js";
import { ask, field, modelChoice } from "../ui/forms.js";
import { Markdown } from "../ui/markdown.js";
import { argumentsOf, badge, Disclosure, empty, output, problem, speaker } from "../ui/parts.js";
import { useLoad } from "../ui/state.js";
import { LiveText } from "./live.js";

/** @typedef {import("./follow.js").Followed} Followed */

/** @type {(title: string, ...content: Child[]) => Child} */
const part = (title, ...content) => h("section.part", h("h3", title), ...content);
/** @type {(name: string, hash: string) => Child} */
const digest = (name, hash) => h("code.chip", { title: hash }, name, h("span.dim", ` ${hash.slice(0, 8)}`));

/** @type {(id: string, step: StepName) => void} */
function fork(id, { session, step }) {
  /** @param {Fields} values */
  async function submit(values) {
    location.hash = taskLink((await postOnce(`${taskPath(id)}:fork`, { ...values, session, step })).id);
  }
  ask({ title: `Fork from step ${step}`, verb: "Fork", submit },
    h("p", "A new task goes on from this step's conversation and files. This one is not changed."),
    field("Instruction", h("textarea", { name: "instruction", rows: 3, placeholder: "What should it do differently?" })),
    field("Model", modelChoice({ name: "model" }, "Unchanged")));
}

/** @param {{id: string} & StepName} props */
function Prompt({ id, session, step }) {
  /** @type {import("../ui/state.js").Loaded<ModelRequest>} */
  const loaded = useLoad("prompt", (signal) => get(`${taskPath(id)}/request`, { session, step }, { signal }));
  const request = loaded.value;
  if (!request) return problem(loaded);
  /** @type {(role: string, text: string) => Child} */
  const message = (role, text) => h(".message", h("h3", role), output(text));
  const messages = request.messages.map((one) => message(one.role.replace("ROLE_", ""), [
    one.reasoning, one.text, ...one.tool_uses.map((use) => `${use.name} ${use.arguments}`), one.images.length && `[${plural(one.images.length, "image")}]`,
  ].filter(Boolean).join("\n")));
  const older = messages.slice(0, -30);
  return [
    h(".line", h("small", `${request.model.api} · ${plural(messages.length, "message")} · tools: ${request.tools.map((tool) => tool.name).join(", ")}`),
      h("button", { onClick: () => save(`${id}-${session}-${step}.json`, new Blob([request.body], { type: "application/json" })) }, "Download the exact body")),
    message("system", request.system_prompt),
    older.length > 0 && h(Disclosure, { title: plural(older.length, "earlier message") }, older),
    messages.slice(-30),
  ];
}

/**
 * What a step changed comes from its snapshots, so it is the same whatever tool or agent made the change.
 * @param {{id: string, step: Step}} props
 */
function StepChanges({ id, step }) {
  const loaded = useDiff(id, { from: step.snapshot, to: step.snapshot_after });
  if (!loaded.value) return problem(loaded);
  return loaded.value.changes.length ? h(Files, { id, diff: loaded.value }) : empty("Only files that are not delivered changed.");
}

/** @type {(call: Call, step: Step, followed: Followed) => Child} */
function callCard(call, step, { task, live }) {
  const running = !atRest(task) && call === step.calls?.find(({ outcome }) => outcome === "no result");
  // An edit's arguments say the same as the diff below, and less clearly. A command does not.
  const isEdit = call.outcome === "ok" && step.snapshot !== step.snapshot_after && !call.files_read && !/"(command|cmd)"\s*:/.test(call.arguments);
  return h(".call", { key: call.id },
    h(".line", h("code", call.tool), badge(call.outcome), call.duration_ns > 0 && h("small", duration(call.duration_ns / 1e6))),
    isEdit ? h(Disclosure, { title: "Arguments" }, argumentsOf(call.arguments)) : argumentsOf(call.arguments),
    running ? h(LiveText, { live, step, part: "output" }) : call.output && output(call.output));
}

/** @param {{followed: Followed, row: StepRow, onDrawn: () => void}} props */
export function StepDetail({ followed, row, onDrawn }) {
  const { task, live } = followed;
  // The last step stays on the page until the next has arrived, so that the page does not jump.
  /** @type {import("../ui/state.js").Loaded<Step>} */
  const loaded = useLoad("step", (signal) => get(viewPath(task.id, `steps/${row.step}`), { session: row.session }, { signal }), { version: `${row.index} ${row.seq}` });
  const step = loaded.value;
  useLayoutEffect(() => {
    if (step) onDrawn();
  }, [Boolean(step)]);
  if (!step || loaded.error) return problem({ ...loaded, value: undefined });

  const calls = step.calls ?? [];
  const files = [...calls.flatMap((call) => Object.entries(call.files_read ?? {})), ...Object.entries(step.lock_files ?? {})];
  const spent = step.inherited ? ["taken before the fork"] : [`${count(tokens(step.usage))} tokens`, cost(step.usage)];
  const pruned = row.seq < Number(task.pruned_before_seq);
  return group(`${step.session} ${step.step}`,
    h("header.line", h("h2", `Step ${step.step}`), speaker(step.session), h("small", [step.model, duration(step.model_ns / 1e6), ...spent].filter(Boolean).join(" · ")),
      may("submitter") && h("button", { onClick: () => fork(task.id, step) }, "Fork from here")),
    step.notes?.map((note) => h("p.notice.warn", note)),
    step.setbacks?.map((setback) => h("pre.notice.bad.setback", { tabIndex: 0 }, setback)),
    step.told && part("Told", step.told.map((text) => output(text, "told"))),
    !row.replied && !atRest(task) && part("Reply", h(LiveText, { live, step, part: "words" })),
    (step.reasoning || step.words) && part("Said", step.reasoning && h(".reasoning", h(Markdown, { text: step.reasoning })), step.words && h(Markdown, { text: step.words })),
    part("Context", h(".chips", digest("snapshot", step.snapshot || "empty"), files.map(([path, hash]) => digest(path, hash)))),
    calls.length > 0 && part(calls.length > 1 ? "Calls" : "Call", calls.map((call) => callCard(call, step, followed))),
    step.snapshot !== step.snapshot_after && part("Changed", pruned ? h("p.dim", "The files of this step have been pruned.") : h(StepChanges, { id: task.id, step })),
    h(Disclosure, { title: "Prompt: the exact request" }, h(Prompt, { id: task.id, session: step.session, step: step.step })));
}
