// The form for a new task.

import { get, post, requestId, session } from "./api.js";
import { fill, h } from "./dom.js";
import { ago, lines, taskLink } from "./format.js";
import { choice, field, form, heading } from "./parts.js";

export const modelChoice = (unchanged) => choice("model", [["", unchanged], ...session.server.models.map((name) => [name, name])]);

export function limitFields(placeholder) {
  const number = (label, name, step) => field(label, h("input", { name, type: "number", min: step, step, placeholder }));
  return h(".columns.limits", number("Dollars", "cost_usd", 0.01), number("Tokens", "tokens", 1), number("Steps", "steps", 1), number("Calls per tool", "calls_per_tool", 1),
    field("Working time", h("input", { name: "duration", placeholder: "such as 90m" })));
}

export const limitsOf = (values) => ({
  duration: values.duration.trim(), ...Object.fromEntries(["cost_usd", "tokens", "steps", "calls_per_tool"].map((name) => [name, Number(values[name])])),
});

/** A browser cannot read a checkout, so it offers the newest files that the command line has sent of each. */
async function recentCheckouts(signal) {
  const byPath = new Map();
  for (const task of (await get("v1/tasks", { page_size: 100 }, { signal })).tasks) {
    const path = task.spec?.source?.checkout?.path;
    if (path && !byPath.has(path) && !task.forked_from) byPath.set(path, task);
  }
  return [...byPath].map(([path, task]) => h("option", { value: task.id }, `${path}, as it was ${ago(task.create_time)}`));
}

async function sourceOf({ files, url, ref, push }) {
  if (files === "git") return { git: { url: url.trim(), ref: ref.trim(), push: Boolean(push) } };
  if (!files) return null;
  const { source } = (await get(`v1/tasks/${files}`)).spec;
  return { ...source, local: session.server.local_sources ? source.local : null };
}

export function submitPage(page, signal) {
  const id = requestId();
  const files = choice("files", [["", "An empty workspace"], ["git", "A git repository"]]);
  const git = h(".columns", { hidden: true },
    field("URL", h("input", { name: "url", placeholder: "https://git.example.com/team/app" }), "The server's configuration has to allow it."),
    field("Branch, tag or commit", h("input", { name: "ref", placeholder: "HEAD" })),
    h("label.check", h("input", { type: "checkbox", name: "push" }), "Push the verified result"));
  files.onchange = () => { git.hidden = files.value !== "git"; };
  recentCheckouts(signal).then((options) => files.append(...options), () => {});

  fill(page, h(".narrow", heading("New task"), h("section.card", form(async (values) => {
    const task = await post("v1/tasks", {
      goal: values.goal, pipeline: values.pipeline, model: values.model, acceptance: lines(values.acceptance), protect: lines(values.protect),
      limits: limitsOf(values), source: await sourceOf(values), request_id: id,
    });
    location.hash = taskLink(task.id);
  },
  field("Goal", h("textarea", { name: "goal", rows: 4, required: true, placeholder: "What should the agents do?" })),
  field("Files", files), git,
  field("Checks", h("textarea.mono", { name: "acceptance", rows: 2, placeholder: "go test ./..." }), "Commands that must pass on the result, one a line. With none, the repository's usual test command is the check."),
  field("Protected files", h("textarea.mono", { name: "protect", rows: 1, placeholder: "*_test.go" }), "Globs that the result must not change, one a line."),
  h(".columns", field("Pipeline", choice("pipeline", [["", "The default"], ...session.server.pipelines.map((name) => [name, name])])), field("Model", modelChoice("Each agent's own"))),
  h("h3", "Limits"), limitFields("default"),
  h(".actions", h("button.primary", "Submit task"))))));
  page.querySelector("textarea").focus();
}
