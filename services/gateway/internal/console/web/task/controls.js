// Steering, pausing, resuming and cancelling a task.

import { may, post, postOnce, taskPath } from "../api.js";
import { stateOf } from "../format.js";
import { h } from "../ui/dom.js";
import { ask, choice, field, limitFields, limitsOf, modelChoice } from "../ui/forms.js";
import { draft } from "../ui/state.js";
import { SteadyButton } from "../ui/steady.js";
import { complain, tell } from "../ui/toasts.js";

/** @typedef {import("./follow.js").Followed} Followed */

/**
 * @param {Followed} followed
 * @param {string} verb
 * @param {string} done what to say once the server has taken it
 * @param {object} [body]
 */
async function act({ task, refresh }, verb, done, body) {
  await post(`${taskPath(task.id)}:${verb}`, body);
  tell(done);
  refresh();
}

/** @param {Followed} followed */
function steer({ task, refresh }) {
  const typed = draft(`steer ${task.id}`, /** @type {Fields} */ ({}));
  const sessions = new Set(task.handoffs.filter((handoff) => handoff.phase === "working" && handoff.session).map((handoff) => handoff.session));
  const modes = [
    ["UNSPECIFIED", "Before the next model request"], ["INTERRUPT", "Now, stopping the current step"], ["FOLLOW_UP", "When the agent would finish"],
    ["COMPACT", "Compact the conversation, guided by this"], ...(task.spec.interactive ? [["FINISH", "Finish and verify"]] : []),
  ];
  /** @param {Fields} values */
  async function submit(values) {
    await postOnce(`${taskPath(task.id)}:steer`, values);
    typed.set({});
    tell("Your message was sent.");
    refresh();
  }
  ask({ title: "Steer", verb: "Send", submit, draft: typed },
    field("Message", h("textarea", { name: "text", rows: 4, defaultValue: typed.value.text })),
    field("When", choice({ name: "mode" }, modes.map(([mode, text]) => [`STEERING_MODE_${mode}`, text]))),
    h(".columns",
      field("To", choice({ name: "session" }, [["", "Every working agent"], ...[...sessions].map((name) => [name, name])])),
      field("Model", modelChoice({ name: "model" }, "Unchanged"))));
}

/** @param {Followed} followed */
async function resume(followed) {
  const { failure, limits } = followed.task;
  // A task's own limits do not raise its tenant's quota.
  if (!failure?.reason.startsWith("quota_") || failure.reason === "quota_tenant") return act(followed, "resume", "Resumed.");
  ask({ title: "Resume with higher limits", verb: "Resume", submit: (values) => act(followed, "resume", "Resumed.", { limits: limitsOf(values) }) },
    h("p", failure.message),
    limitFields((name) => ({ name, placeholder: `now ${String(limits?.[name] || 0).replace(/^0$/, "none")}` })));
}

/** @param {Followed} followed */
function cancel(followed) {
  ask({ title: "Cancel this task?", verb: "Cancel task", submit: () => act(followed, "cancel", "Cancelled.") },
    h("p", "Its commands stop now. Finished steps are kept, and the task can be resumed."));
}

/** @param {Followed} followed */
export function controls(followed) {
  const state = stateOf(followed.task);
  if (!may("submitter") || state === "succeeded") return null;
  const resumeButton = h(SteadyButton, { key: "resume", act: () => resume(followed).catch(complain) }, "Resume");
  if (state === "failed" || state === "cancelled") return [resumeButton];
  const pauseButton = h(SteadyButton, { key: "pause", busy: Boolean(followed.stopping), act: () => act(followed, "pause", "Asked to pause.").catch(complain) }, "Pause");
  return [
    h("button", { key: "steer", onClick: () => steer(followed) }, "Steer"),
    state === "paused" ? resumeButton : pauseButton,
    h("button.danger", { key: "cancel", onClick: () => cancel(followed) }, "Cancel"),
  ];
}
