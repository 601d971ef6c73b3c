// The files of a diff, as git lists them.

import { get, getPatch, taskPath } from "../api.js";
import { enumWord, plural } from "../format.js";
import { useEffect, useLayoutEffect, useRef, useState } from "../lib/hooks.js";
import { exact, h, save } from "../ui/dom.js";
import { empty, LongList } from "../ui/parts.js";
import { Store, useLoad, useNear, useStore } from "../ui/state.js";
import { complain } from "../ui/toasts.js";
import { File, lineCounts } from "./file.js";

const filesAtOnce = 40;
const sideBySide = new Store(localStorage.getItem("diff") === "split");
sideBySide.subscribe((split) => localStorage.setItem("diff", split ? "split" : "unified"));

/** @typedef {{from?: string, to: string}} Sides two snapshots; without `from`, the task's starting tree */
/** @typedef {Diff & {sides: Sides}} LoadedDiff */

/**
 * Loads the whole list of the files that differ.
 * @param {string} id
 * @param {Sides} sides
 * @returns {import("../ui/state.js").Loaded<LoadedDiff>}
 */
export const useDiff = (id, sides) => useLoad("diff", async (signal) => {
  const query = { from_snapshot: sides.from, to_snapshot: sides.to, find_renames: true, summary_only: true };
  const diff = await get(`${taskPath(id)}/diff`, query, { signal });
  while (diff.next_page_token) {
    const page = await get(`${taskPath(id)}/diff`, { ...query, page_token: diff.next_page_token }, { signal });
    Object.assign(diff, { changes: diff.changes.concat(page.changes), next_page_token: page.next_page_token });
  }
  return { ...diff, sides };
}, { version: `${sides.from} ${sides.to}` });

/** @param {FileChange[]} changes */
export function totals(changes) {
  const sum = (/** @type {"lines_added" | "lines_removed"} */ name) => changes.reduce((total, change) => total + change[name], 0);
  return h("span.totals", `${plural(changes.length, "file")}, `, lineCounts({ lines_added: sum("lines_added"), lines_removed: sum("lines_removed") }));
}

/** @type {(id: string, sides: Sides) => Child} */
export function downloadButton(id, { from, to }) {
  const download = () => getPatch(id, { from_snapshot: from, to_snapshot: to }).then((patch) => save(`${id}.patch`, patch), complain);
  return h("button", { onClick: download }, "Download patch");
}

/**
 * Draws more files as the end of those drawn comes near.
 * @param {{left: number, more: () => void}} props
 */
function MoreFiles({ left, more }) {
  const button = useRef(null);
  const near = useNear(button);
  useEffect(() => {
    if (near) more();
  }, [near]);
  return h("button.more", { ref: button, onClick: more }, `Show more: ${plural(left, "file")} left`);
}

/**
 * The files one below the other.
 * @param {object} props
 * @param {string} props.id
 * @param {Diff} props.diff
 * @param {FileChange[]} [props.changes] some of the diff's
 * @param {boolean} [props.split]
 * @param {{path: string}} [props.wanted] a file to scroll to
 * @param {import("./comments.js").Commenting} [props.commenting]
 */
export function Files({ id, diff, changes = diff.changes, split = false, wanted, commenting }) {
  const [room, setRoom] = useState(filesAtOnce);
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  const index = changes.findIndex((change) => change.path === wanted?.path);
  const drawn = Math.max(room, index + filesAtOnce / 2);
  useLayoutEffect(() => {
    setRoom(drawn);
    const file = box.current?.children[index];
    file?.scrollIntoView();
    file?.querySelector("button")?.focus({ preventScroll: true });
  }, [wanted]);
  return h(".files", { ref: box },
    changes.slice(0, drawn).map((change) => h(File, { key: change.path, id, diff, change, split, commenting })),
    changes.length > drawn && h(MoreFiles, { key: drawn, left: changes.length - drawn, more: () => setRoom(drawn + filesAtOnce) }));
}

/** @type {(change: FileChange, go: () => void) => Child} */
function indexRow(change, go) {
  const cut = change.path.lastIndexOf("/") + 1;
  const kind = enumWord(change.kind);
  return h("button.file-row", { key: change.path, tabIndex: -1, title: change.path, onClick: go },
    h(`span.kind.${kind}`, { title: kind }, kind[0].toUpperCase()),
    h("span.clip", exact(change.path.slice(cut)), " ", h("small", exact(change.path.slice(0, cut)))),
    change.test && h(`small.${kind === "added" ? "good" : "warn"}`, "test"), !change.binary && lineCounts(change));
}

/**
 * The files with an index, a filter and a choice of layout.
 * @param {{id: string, diff: Diff, commenting?: import("./comments.js").Commenting}} props
 */
export function DiffBrowser({ id, diff, commenting }) {
  const split = useStore(sideBySide);
  const [filter, setFilter] = useState("");
  const [wanted, setWanted] = useState(/** @type {{path: string} | undefined} */ (undefined));
  if (!diff.changes.length) return h("section.card", empty("No file changed."));

  const text = filter.trim().toLowerCase();
  const changes = diff.changes.filter((change) => `${change.path} ${change.old_path}`.toLowerCase().includes(text));
  /** @type {(label: string, value: boolean) => Child} */
  const layout = (label, value) => h("button", { "aria-pressed": split === value, onClick: () => sideBySide.set(value) }, label);
  const row = (/** @type {FileChange} */ change) => indexRow(change, () => setWanted({ path: change.path }));
  return h(".diff-browser",
    h(".card.flush.index",
      h(".actions",
        h("input", { type: "search", name: "files", placeholder: "Filter files", "aria-label": "Filter files", onInput: (/** @type {{target: HTMLInputElement}} */ event) => setFilter(event.target.value) }),
        h(".toggle", { role: "group", "aria-label": "Layout" }, layout("Unified", false), layout("Split", true))),
      changes.length ? h(LongList, { label: "Files", items: changes, rowHeight: 30, row }) : empty("No file matches.")),
    h(Files, { id, diff, changes, split, wanted, commenting }));
}
