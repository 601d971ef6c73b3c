// The answer to "can I merge this?": the verdict, its evidence, and the change.

import { may } from "../api.js";
import { atRest, ended, enumWord, firstLine, stateOf, taskLink } from "../format.js";
import { pipelineCard } from "../task/live.js";
import { h } from "../ui/dom.js";
import { Markdown } from "../ui/markdown.js";
import { badge, card, empty, problem, withCode } from "../ui/parts.js";
import { CommentBar, useCommenting } from "./comments.js";
import { deliveryButtons, whereDelivered } from "./delivery.js";
import { ChecksOf, evidence } from "./evidence.js";
import { DiffBrowser, downloadButton, totals, useDiff } from "./files.js";

/** @typedef {import("../task/follow.js").Followed} Followed */

/**
 * One tree to show.
 * @typedef {object} Shown
 * @property {string} key
 * @property {string} title says which it is
 * @property {import("./files.js").Sides} sides
 * @property {boolean} delivered
 * @property {string} [state] what has become of work that is not delivered
 * @property {boolean} [isResult] its evidence is in the verdict
 */

/** @param {Task} task */
const lastDelivered = (task) => task.revisions.findLast((revision) => enumWord(revision.state) === "delivered");

/**
 * @param {Followed} followed
 * @param {Revision} [revision] one that was asked for
 * @returns {Shown[]}
 */
function treesToShow({ task, trees }, revision) {
  if (revision) {
    const sides = { from: revision.start?.snapshot || revision.start?.base_snapshot, to: revision.snapshot };
    return [{ key: `revision ${revision.number}`, title: `Revision ${revision.number} alone`, sides, delivered: true }];
  }
  // A sync moves the starting tree, so each tree is compared with the one that it was made on.
  const from = task.base_snapshot;
  if (task.result) return [{ key: "result", title: "The result", sides: { from, to: task.result.verification.snapshot }, delivered: true, isResult: true }];

  // Once an attempt has won, the others' files are on the Attempts tab only.
  const { attempts } = task;
  const beaten = attempts.some(({ state }) => enumWord(state) === "won") ? attempts.filter(({ state }) => enumWord(state) !== "won").flatMap(({ sessions }) => sessions) : [];
  /** @type {Shown[]} */
  const unfinished = trees.filter((tree) => !tree.sessions.every((session) => beaten.includes(session))).map((tree) => ({
    key: `tree ${tree.sessions[0]} ${trees.filter((other) => other.sessions[0] === tree.sessions[0]).indexOf(tree)}`,
    title: `The newest files of ${new Intl.ListFormat("en-GB").format(tree.sessions)}`, sides: { from, to: tree.snapshot }, delivered: false,
    state: tree.state === "in progress" && atRest(task) ? "unfinished" : tree.state,
  }));
  const earlier = lastDelivered(task);
  if (unfinished.length || !earlier) return unfinished;
  return [{ key: "earlier", title: `The result of revision ${earlier.number}`, sides: { from: earlier.start?.base_snapshot, to: earlier.snapshot }, delivered: true }];
}

/** @param {{followed: Followed, shown: Shown}} props */
function TreeSection({ followed, shown: { title, sides, delivered, state, isResult } }) {
  const { id } = followed.task;
  const loaded = useDiff(id, sides);
  const commenting = useCommenting(id);
  const diff = loaded.value;
  const takesComments = delivered && may("submitter");
  return h("section.stack.tree-section",
    h("header.line.wrap", h("h2", title), diff && totals(diff.changes), state && badge(state), badge(delivered ? "delivered" : "not delivered"),
      diff && h("small", { title: diff.snapshot }, `snapshot ${diff.snapshot.slice(0, 8) || "empty"}`),
      isResult ? takesComments && h("small.hint", "To comment on a line, click its number.") : diff && downloadButton(id, diff.sides)),
    problem(loaded),
    diff && !isResult && h(".card", h(ChecksOf, { followed, diff })),
    diff && h(DiffBrowser, { id, diff, commenting: takesComments ? commenting : undefined }));
}

/** @param {Followed} followed */
function withoutResult({ task, trees }) {
  const earlier = lastDelivered(task);
  const state = stateOf(task);
  const why = { failed: "The task failed before it had a result.", cancelled: "The task was cancelled before it had a result." }[state] ?? `The task is ${state}.`;
  return {
    tone: state === "failed" ? "bad" : atRest(task) ? "warn" : "busy",
    answer: !ended(task) ? "Not ready yet" : earlier ? "Nothing new to merge" : "Nothing to merge",
    reason: [
      earlier ? `The follow-up ${atRest(task) ? "has stopped" : "is under way"}. The branch still holds revision ${earlier.number}.` : why,
      trees.length > 0 && " The files below have not been delivered.",
      trees.length > 1 && " Agents worked in parallel and their work has not been merged, so each tree is shown.",
    ],
  };
}

/** @param {Result} result */
function withResult({ verified, verdict }) {
  const answer = verified ? "Verified" : "Not verified";
  // The verdict starts with the same word as the heading. A result from an older version has only the flag.
  const reason = verdict.replace(new RegExp(`^${answer}: (.)`), (_, first) => first.toUpperCase()) || (verified ? "Its checks passed." : "It had no check to run.");
  return { tone: verified ? "good" : "warn", answer, reason: withCode(reason) };
}

/** @param {Followed} followed */
function verdictCard(followed) {
  const { task } = followed;
  const { result } = task;
  const { tone, answer, reason } = result ? withResult(result) : withoutResult(followed);
  return h("section.card.verdict", { style: { "--tone": `var(--${tone})` } },
    h("header.heading",
      h(".answer", h("h2", answer), h("p.prose", reason), result && h("p.dim", whereDelivered(task))),
      h(".actions.wrap", result && downloadButton(task.id, { to: result.verification.snapshot }), (result || lastDelivered(task)) && deliveryButtons(followed))),
    result && evidence(result.verification));
}

/** @type {(title: string, text?: string) => Child} */
const account = (title, text) => text && card(title, h(".account", { tabIndex: 0 }, h(Markdown, { text })));

/** @type {(task: Task, chosen?: Revision) => Child} */
function revisionsCard(task, chosen) {
  const names = new Map([["first", "The first result"], ["sync", "Sync with the base"], ["rebase", "Rebase on the base"]]);
  return card("Revisions", h("ol.revisions", task.revisions.map((revision) => {
    const state = enumWord(revision.state);
    const previous = task.revisions.findLast((other) => other.number < revision.number && enumWord(other.state) === "delivered");
    return h("li", { key: revision.number },
      h(".line.wrap", h("strong", revision.number), h("span.clip", names.get(enumWord(revision.kind)) ?? firstLine(revision.text)),
        revision.pushed_commit && h("code.dim", revision.pushed_commit.slice(0, 8)),
        state === "delivered" && revision.snapshot === previous?.snapshot && badge("changed no file", "warn"),
        state === "delivered" ? badge(revision.verified ? "verified" : "not verified", revision.verified ? "good" : "warn") : badge(state),
        state === "delivered" && (revision === chosen
          ? h("a.link", { href: taskLink(task.id) }, "Show all changes")
          : h("a.link", { href: taskLink(task.id, "review", revision.number) }, "Show its changes"))),
      !names.has(enumWord(revision.kind)) && firstLine(revision.text) !== revision.text.trim() && h("details", h("summary", "The whole request"), h("p.prose", revision.text)),
      revision.failure && h("p.bad", revision.failure.message),
      revision.number > 1 && revision.summary && h(Markdown, { text: revision.summary }));
  })));
}

/** @param {{followed: Followed, address: string[]}} props */
export function ReviewTab({ followed, address: [number] }) {
  const { task } = followed;
  const { summary, review } = task.result ?? {};
  const revision = task.revisions.find((one) => String(one.number) === number && enumWord(one.state) === "delivered");
  const trees = treesToShow(followed, revision);
  return [
    verdictCard(followed),
    !atRest(task) && pipelineCard(followed),
    (summary || review) && h(".columns.accounts", account("What the agents say they did", summary), account("What the reviewer said", review)),
    task.revisions.length > 0 && revisionsCard(task, revision),
    number && !revision && h("p.alert", `This task has no delivered revision ${number}, so all its changes are shown.`),
    trees.map((shown) => h(TreeSection, { key: shown.key, followed, shown })),
    trees.length === 0 && h("section.card", empty("No file has been changed.")),
    h(CommentBar, { followed }),
  ];
}
