// One step in full: what the agent had in front of it, what it said, and what it did.

import { get, may, post, requestId, taskPath } from "./api.js";
import { diff } from "./changes.js";
import { h } from "./dom.js";
import { cost, count, nanos, plural, taskLink, tokens } from "./format.js";
import { badge, dialog, field, lazy, speaker } from "./parts.js";
import { modelChoice } from "./submit.js";

const part = (title, ...content) => h("section.part", h("h3", title), content);
const digest = (name, hash) => h("code.chip", { title: hash }, name, h("span.dim", ` ${hash.slice(0, 8)}`));

/** Lists a call's arguments by name. Text that would not read back the same is shown as it is, so that nothing in it is hidden. */
export function argumentsOf(text) {
  let values;
  try { values = JSON.parse(text); } catch { /* A model may write anything. */ }
  const bare = (json) => json.replace(/"(?:[^"\\]|\\.)*"/g, '""').replace(/\s/g, "");
  if (values?.constructor !== Object || bare(JSON.stringify(values)) !== bare(text)) return h("pre.arguments", text);
  return h("dl.arguments", Object.entries(values).map(([name, value]) => [h("dt", name), h("dd", typeof value === "string" ? value : JSON.stringify(value))]));
}

const call = (one) => h(".call",
  h(".line", h("code", one.tool), badge(one.outcome), one.duration_ns > 0 && h("small", nanos(one.duration_ns))),
  argumentsOf(one.arguments), one.output && h("pre.output", one.output));

function fork(id, { session, step }) {
  const request_id = requestId();
  dialog(`Fork from step ${step}`, "Fork", async (values) => {
    location.hash = taskLink((await post(`${taskPath(id)}:fork`, { ...values, session, step, request_id })).id);
  }, h("p", "A new task goes on from this step's conversation and files. This one is not changed."),
  field("Instruction", h("textarea", { name: "instruction", rows: 3, placeholder: "What should it do differently?" })), field("Model", modelChoice("Unchanged")));
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60e3);
}

async function prompt(id, { session, step }) {
  const request = await get(`${taskPath(id)}/request`, { session, step });
  const message = (role, text) => h(".message", h("h3", role), h("pre.output", text));
  const draw = (one) => message(one.role.replace("ROLE_", ""), [one.reasoning, one.text, ...one.tool_uses.map((use) => `${use.name} ${use.arguments}`),
    one.images.length && `[${plural(one.images.length, "image")}]`].filter(Boolean).join("\n"));
  const [older, newest] = [request.messages.slice(0, -30), request.messages.slice(-30)];
  return [
    h(".line", h("small", `${request.model.api} · ${plural(request.messages.length, "message")} · tools: ${request.tools.map((tool) => tool.name).join(", ")}`),
      h("button", { onclick: () => download(`${id}-${session}-${step}.json`, request.body) }, "Download the exact body")),
    message("system", request.system_prompt),
    older.length > 0 && lazy(plural(older.length, "earlier message"), async () => older.map(draw)), newest.map(draw),
  ];
}

export function stepDetail(id, step, session) {
  const calls = step.calls ?? [];
  const files = [...calls.flatMap((one) => Object.entries(one.files_read ?? {})), ...Object.entries(session.lock_files ?? {})];
  const changed = [...new Set(calls.flatMap((one) => one.files_changed ?? []))];
  const changes = lazy(changed.length ? `Diff of ${changed.slice(0, 3).join(", ")}${changed.length > 3 ? ` and ${changed.length - 3} more` : ""}` : "Diff",
    async () => diff(await get(`${taskPath(id)}/diff`, { session: step.session, step: step.step, step_only: true })));
  changes.open = changed.length > 0 && calls.every((one) => one.outcome !== "no result");
  return [
    h("header.line", h("h2", `Step ${step.step}`), speaker(step.session),
      h("small", [session.model, nanos(step.model_ns), `${count(tokens(step.usage))} tokens`, cost(step.usage)].join(" · ")),
      may("submitter") && h("button", { onclick: () => fork(id, step) }, "Fork from here")),
    step.notes?.map((note) => h("p.notice.warn", note)),
    step.told && part("Told", step.told.map((text) => h("pre.output.told", text))),
    (step.reasoning || step.words) && part("Evidence", step.reasoning && h("p.prose.reasoning", step.reasoning), step.words && h("p.prose", step.words)),
    part("Context", h(".chips", digest("snapshot", step.snapshot || "empty"), files.map(([path, hash]) => digest(path, hash)))),
    calls.length > 0 && part(calls.length > 1 ? "Calls" : "Call", calls.map(call)),
    changes, lazy("Prompt: the exact request", () => prompt(id, step)),
  ];
}
