// What can be done with a result: ask for more, bring it up to date, and open a pull request.

import { get, may, post, postOnce, taskPath } from "../api.js";
import { enumWord, isWebAddress } from "../format.js";
import { h } from "../ui/dom.js";
import { ask, field } from "../ui/forms.js";
import { badge, outsideLink, withCode } from "../ui/parts.js";
import { useLoad } from "../ui/state.js";
import { tell } from "../ui/toasts.js";
import { requestChanges } from "./comments.js";

/** @typedef {import("../task/follow.js").Followed} Followed */

/** @param {Followed} followed */
function sync({ task, refresh }) {
  const remote = task.spec.source?.git;
  if (!remote) {
    return ask({ title: "Sync" }, h("p", "This task came from a checkout, which the server cannot read. Run this there:"), h("pre.output", `pi-harness sync ${task.id}`));
  }
  /** @param {Fields} values */
  async function submit({ onto }) {
    await postOnce(`${taskPath(task.id)}:sync`, { onto: onto.trim() });
    tell("Syncing.");
    refresh();
  }
  ask({ title: "Sync", verb: "Sync", submit },
    h("p", "Merges the newest base into the task's branch and runs the checks again. An agent resolves any conflicts."),
    field("Branch, tag or commit", h("input", { name: "onto", placeholder: remote.ref || "HEAD" })));
}

/** @param {{task: Task}} props */
function PullRequestButton({ task }) {
  /** @type {import("../ui/state.js").Loaded<PullRequest>} */
  const loaded = useLoad("pull request", (signal) => get(`${taskPath(task.id)}/pull-request`, {}, { signal }), { version: task.state, every: 15e3 });
  const pull = loaded.value;
  const state = enumWord(pull?.state ?? "unavailable");
  if (!pull?.repository) return null;
  if (state === "unavailable") return h("small", "It cannot have a pull request: ", withCode(pull.problem));
  if (isWebAddress(pull.url)) return h("span.line", outsideLink(pull.url, `Pull request #${pull.number}`), badge(state, state === "merged" ? "good" : "plain"));
  if (state !== "available") return h("span.dim", `A pull request has been asked for. ${pull.problem}`);
  const open = () => ask({ title: "Open a pull request", verb: "Open it", submit: () => post(`${taskPath(task.id)}:openPullRequest`).then(loaded.refresh) },
    h("p", "Pushes ", h("code", `pi-harness/${task.id}`), " to ", h("code", pull.repository), " and opens a pull request with the verdict and its evidence."));
  return may("submitter") && h("button.primary", { onClick: open }, "Open a pull request");
}

/** @param {Followed} followed */
export function deliveryButtons(followed) {
  const { source } = followed.task.spec;
  return [
    may("submitter") && h("button", { onClick: () => requestChanges(followed) }, "Request changes"),
    may("submitter") && (source?.git || source?.checkout) && h("button", { onClick: () => sync(followed) }, "Sync"),
    source?.git && h(PullRequestButton, { task: followed.task }),
  ];
}

/**
 * Where the result is, or how to get it.
 * @param {Task} task
 */
export function whereDelivered({ id, result }) {
  return result?.pushed_branch ? ["Pushed to ", h("code", result.pushed_branch), "."] : [h("code", `pi-harness fetch ${id}`), " writes it to a branch in your checkout."];
}
