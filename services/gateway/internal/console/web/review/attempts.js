// A task's attempts, side by side.

import { cost, count, duration, enumWord, plural, taskLink, tokens } from "../format.js";
import { h } from "../ui/dom.js";
import { Markdown } from "../ui/markdown.js";
import { badge, empty, problem, speaker, withCode } from "../ui/parts.js";
import { downloadButton, Files, totals, useDiff } from "./files.js";

/** @param {Attempt["cross_tests"][number]} test */
function crossTest({ tests_of: author, failed, failing, not_loaded: notLoaded }) {
  const whose = `attempt ${author}'s tests`;
  if (failed > 0) return h("p.notice.bad", `Fails ${count(failed)} of ${whose}: `, h("code", failing.join(", ")));
  return notLoaded ? h("p.notice.warn", `Some of ${whose} could not be run on it.`) : h("p.notice.good", `Passes ${whose}.`);
}

/** @param {{task: Task, attempt: Attempt}} props */
function AttemptChanges({ task: { id, revisions }, attempt }) {
  // Attempts make the first revision, and a sync may have moved the starting tree since.
  const loaded = useDiff(id, { from: revisions[0]?.start?.base_snapshot, to: attempt.snapshot });
  const diff = loaded.value;
  if (!diff) return h(".stack", problem(loaded));
  return h(".stack", h(".line.wrap", totals(diff.changes), downloadButton(id, diff.sides)), h(Files, { id, diff }));
}

/** @type {(task: Task, attempt: Attempt) => Child} */
function column(task, attempt) {
  const { number, coder, usage, verdict, reason, summary } = attempt;
  const state = enumWord(attempt.state);
  /** @type {(label: string, value: Child) => Child} */
  const fact = (label, value) => [h("dt", label), h("dd", value)];
  return h("section.attempt", { key: number },
    h(`.card.${state}`,
      h("header.line.wrap", h("h2", `Attempt ${number}`), badge(state), h("small", [coder?.agent, coder?.model].filter(Boolean).join(" · "))),
      reason && h("p.prose", reason),
      h("dl.facts",
        fact("Verdict", verdict ? h(attempt.verified ? "span.good" : "span.warn", withCode(verdict)) : "It has no result, and its files may be unchecked."),
        attempt.tests_passing > 0 && fact("Tests", `${plural(attempt.tests_passing, "test")} passing`),
        fact("Spent", `${cost(usage)} · ${count(tokens(usage))} tokens · ${plural(usage?.steps ?? 0, "step")} · ${duration(1000 * attempt.seconds)}`),
        fact("Steps", h(".chips", attempt.sessions.map((session) => h("a", { href: taskLink(task.id, "steps", session) }, speaker(session)))))),
      attempt.cross_tests.map(crossTest),
      summary && h(Markdown, { text: summary })),
    attempt.snapshot ? h(AttemptChanges, { task, attempt }) : empty("It has no files yet."));
}

/** @param {{followed: import("../task/follow.js").Followed}} props */
export const AttemptsTab = ({ followed: { task } }) => h(".attempt-columns", task.attempts.map((attempt) => column(task, attempt)));
