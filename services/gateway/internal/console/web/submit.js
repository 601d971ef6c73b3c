// The form for a new task.

import { get, postOnce, session, taskPath } from "./api.js";
import { ago, lines, taskLink } from "./format.js";
import { useEffect } from "./lib/hooks.js";
import { h } from "./ui/dom.js";
import { choice, Form, field, limitFields, limitsOf, modelChoice } from "./ui/forms.js";
import { heading } from "./ui/parts.js";
import { draft, useLoad, useStore } from "./ui/state.js";

/**
 * A browser cannot read a checkout, so it offers the newest files that the command line has sent of each.
 * @param {AbortSignal} signal
 */
async function recentCheckouts(signal) {
  /** @type {TaskPage} */
  const { tasks } = await get("v1/tasks", { page_size: 100 }, { signal });
  const sent = tasks.filter((task) => task.spec?.source?.checkout?.path && !task.forked_from);
  return [...Map.groupBy(sent, (task) => task.spec.source?.checkout?.path)].map(([path, [task]]) => [task.id, `${path}, as it was ${ago(task.create_time)}`]);
}

/** @param {Fields} values */
async function sourceOf({ files, url, ref, push }) {
  if (files === "git") return { git: { url: url.trim(), ref: ref.trim(), push: Boolean(push) } };
  if (!files) return null;
  const { source } = (await get(taskPath(files))).spec;
  return { ...source, local: session.server.local_sources ? source.local : null };
}

export function SubmitPage() {
  const saved = draft("new task", /** @type {Fields} */ ({}));
  const typed = useStore(saved);
  const bound = (/** @type {string} */ name) => ({ name, value: typed[name] ?? "" });
  const sources = [["", "An empty workspace"], ["git", "A git repository"], ...(useLoad("checkouts", recentCheckouts).value ?? [])];
  if (typed.files && !sources.some(([value]) => value === typed.files)) sources.push([typed.files, `The files of task ${typed.files}`]);
  useEffect(() => document.querySelector("textarea")?.focus(), []);

  /** @param {Fields} values */
  async function submit(values) {
    const task = await postOnce("v1/tasks", {
      goal: values.goal, pipeline: values.pipeline, model: values.model, acceptance: lines(values.acceptance), protect: lines(values.protect),
      attempts: Number(values.attempts), limits: limitsOf(values), source: await sourceOf(values),
    });
    saved.set({});
    location.hash = taskLink(task.id);
  }

  return h(".narrow", heading("New task"), h("section.card", h(Form, { submit, draft: saved, buttons: (busy) => h("button.primary", { "aria-disabled": busy }, "Submit task") },
    field("Goal", h("textarea", { ...bound("goal"), rows: 4, required: true, placeholder: "What should the agents do?" })),
    field("Files", choice(bound("files"), sources)),
    typed.files === "git" && h(".columns",
      field("URL", h("input", { ...bound("url"), placeholder: "https://git.example.com/team/app" }), "The server's configuration has to allow it."),
      field("Branch, tag or commit", h("input", { ...bound("ref"), placeholder: "HEAD" })),
      h("label.check", h("input", { type: "checkbox", name: "push", checked: Boolean(typed.push) }), "Push the result")),
    field("Checks", h("textarea.mono", { ...bound("acceptance"), rows: 2, placeholder: "go test ./..." }),
      "Commands that must pass on the result, one a line. With none, the repository's usual test command is the check."),
    field("Protected files", h("textarea.mono", { ...bound("protect"), rows: 1, placeholder: "*_test.go" }), "Globs that the result must not change, one a line."),
    h(".columns",
      field("Pipeline", choice(bound("pipeline"), [["", "The default"], ...session.server.pipelines.map((name) => [name, name])])),
      field("Model", modelChoice(bound("model"), "Each agent's own")),
      field("Attempts", h("input", { ...bound("attempts"), type: "number", min: 1, placeholder: "1" }))),
    h("h2.label", "Limits"), limitFields((name) => ({ ...bound(name), placeholder: name === "duration" ? "such as 90m" : "default" })))));
}
