// Comments on lines. They are kept in the tab until they are sent together, as one request that continues the task.

import { postOnce, taskPath } from "../api.js";
import { lines, plural } from "../format.js";
import { useLayoutEffect, useRef } from "../lib/hooks.js";
import { exact, h, visible } from "../ui/dom.js";
import { ask, field } from "../ui/forms.js";
import { draft, useStore } from "../ui/state.js";
import { tell } from "../ui/toasts.js";

/** @typedef {import("./lines.js").Line} Line */
/** @typedef {{path: string, line: number, removed: boolean, code: string, text: string}} LineComment */

/**
 * What a diff needs in order to take comments.
 * @typedef {object} Commenting
 * @property {(change: FileChange, line: Line) => void} begin
 * @property {(change: FileChange, line: Line) => boolean} has
 * @property {(change: FileChange, line: Line) => Child} draw
 */

/** @param {string} id */
const commentsOf = (id) => draft(`comments ${id}`, /** @type {LineComment[]} */ ([]));
/** @param {LineComment[]} comments */
const written = (comments) => comments.filter((comment) => comment.text.trim());
/** @param {LineComment} comment */
const placeOf = ({ path, line, removed }) => `${path}:${line}${removed ? " (a removed line, numbered as in the old file)" : ""}`;
const quotedLength = 300;

/** @type {(change: FileChange, line: Line) => LineComment} */
const blankOn = (change, line) => ({ path: change.path, line: line.after || line.before, removed: !line.after, code: line.text.slice(0, quotedLength), text: "" });

/**
 * A comment stays with its line's text, so it never shows under a different line that has taken the number.
 * @param {LineComment} comment
 */
const keyOf = (comment) => `${placeOf(comment)}\n${comment.code}`;

/** @param {{id: string, comment: LineComment}} props */
function CommentBox({ id, comment }) {
  const store = commentsOf(id);
  const box = useRef(/** @type {HTMLTextAreaElement | null} */ (null));
  const own = () => store.value.find((other) => keyOf(other) === keyOf(comment));
  useLayoutEffect(() => {
    if (!own()?.text) box.current?.focus();
  }, []);
  /** @param {{target: HTMLTextAreaElement}} event */
  const onInput = ({ target }) => store.set(store.value.map((other) => (other === own() ? { ...other, text: target.value } : other)));
  /** @param {boolean} keep */
  function leave(keep) {
    const line = box.current?.closest("tr")?.previousElementSibling;
    /** @type {HTMLElement | undefined} */ ([...(line?.querySelectorAll("button") ?? [])].at(comment.removed ? 0 : -1))?.focus();
    if (!keep) store.set(store.value.filter((other) => other !== own()));
  }
  const onKeyDown = (/** @type {KeyboardEvent} */ event) => event.key !== "Escape" || leave(Boolean(own()?.text));
  return h(".comment",
    h("textarea", { ref: box, rows: 2, defaultValue: own()?.text, placeholder: "What should change here?", "aria-label": `Comment on ${placeOf(comment)}`, onInput, onKeyDown }),
    h("button.quiet", { onClick: () => leave(false) }, "Remove"));
}

/**
 * @param {string} id
 * @returns {Commenting}
 */
export function useCommenting(id) {
  const store = commentsOf(id);
  const keys = new Set(useStore(store).map(keyOf));
  /** @type {Commenting["has"]} */
  const has = (change, line) => keys.size > 0 && keys.has(keyOf(blankOn(change, line)));
  return {
    has,
    begin: (change, line) => has(change, line) || store.set([...store.value, blankOn(change, line)]),
    draw: (change, line) => h(CommentBox, { id, comment: blankOn(change, line) }),
  };
}

/** @type {(note: string, comments: LineComment[]) => string} */
function requestText(note, comments) {
  const items = comments.map((comment) => `${placeOf(comment)}\n> ${visible(comment.code)}\n${comment.text.trim()}`);
  return [note.trim() || (items.length ? "Address these review comments." : ""), ...items].filter(Boolean).join("\n\n");
}

/** @param {{id: string}} props */
function PendingComments({ id }) {
  const store = commentsOf(id);
  const comments = written(useStore(store));
  if (!comments.length) return h("p.dim", "To comment on a line of the diff, click its number.");
  return h("ul.pending", comments.map((comment) => h("li", { key: keyOf(comment) },
    h(".line", h("code.clip", exact(`${comment.path}:${comment.line}`)), comment.removed && h("small", "old file"),
      h("button.quiet", { type: "button", onClick: () => store.set(store.value.filter((other) => other !== comment)) }, "Remove")),
    h("p.prose", comment.text))));
}

/** @param {import("../task/follow.js").Followed} followed */
export function requestChanges({ task, refresh }) {
  const [comments, typed] = [commentsOf(task.id), draft(`continue ${task.id}`, /** @type {Fields} */ ({}))];
  /** @param {Fields} values */
  async function submit({ note, acceptance }) {
    await postOnce(`${taskPath(task.id)}:continue`, { text: requestText(note, written(comments.value)), acceptance: lines(acceptance) });
    comments.set([]);
    typed.set({});
    tell("Sent. The agents will add a commit to the same branch.");
    refresh();
  }
  ask({ title: "Request changes", verb: "Send", submit, draft: typed },
    field("What else should be done?", h("textarea", { name: "note", rows: 3, defaultValue: typed.value.note })),
    h(PendingComments, { id: task.id }),
    field("More checks", h("textarea.mono", { name: "acceptance", rows: 1, defaultValue: typed.value.acceptance }), "Commands that must pass from now on, one a line."));
}

/** @param {{followed: import("../task/follow.js").Followed}} props */
export function CommentBar({ followed }) {
  const count = written(useStore(commentsOf(followed.task.id))).length;
  return count > 0 && h(".comment-bar", h("span", `${plural(count, "comment")} not sent`), h("button.primary", { onClick: () => requestChanges(followed) }, "Review and send"));
}
