// One file of a diff. Its lines are fetched when it comes near the screen.

import { get, taskPath } from "../api.js";
import { bytes, enumWord, fullCount, plural } from "../format.js";
import { useMemo, useRef, useState } from "../lib/hooks.js";
import { arrowKeys, exact, group, h } from "../ui/dom.js";
import { useHighlighter } from "../ui/highlight.js";
import { badge, empty, problem } from "../ui/parts.js";
import { useLoad, useNear } from "../ui/state.js";
import { colour, fold, linesOf, pairUp } from "./lines.js";

/** @typedef {import("./lines.js").Line} Line */

/**
 * @typedef {object} FileProps
 * @property {string} id the task's
 * @property {Diff} diff
 * @property {FileChange} change
 * @property {boolean} split side by side
 * @property {import("./comments.js").Commenting} [commenting]
 */

// A file up to this size is fetched whole, so that highlighting sees where its strings and comments begin.
const wholeUpTo = 200_000;
// A file with more changed lines than this starts folded, so that a lock file does not bury the files after it.
const openUpTo = 500;
const rowsAtOnce = 1500;

/** @param {{lines_added: number, lines_removed: number}} change */
export const lineCounts = (change) => h("span.counts", h("span.good", `+${fullCount(change.lines_added)}`), " ", h("span.bad", `−${fullCount(change.lines_removed)}`));

/** @type {(line: Line, markEndings: boolean) => Child} */
const codeCell = (line, markEndings) => h(`td.code.${line.kind}`,
  line.pieces.map(({ text, kind, changed }) => (kind || changed ? h(`span.${kind}.${changed ? "changed" : ""}`, exact(text)) : exact(text))),
  line.ending === "none" && h("span.ending", "no line break"), line.ending === "CRLF" && markEndings && h("span.ending", "CRLF"));

/** @param {FileProps & {near: boolean}} props */
function Lines({ id, diff, change, split, commenting, near }) {
  const [askedForWhole, setAskedForWhole] = useState(false);
  const [unfolded, setUnfolded] = useState(/** @type {number[]} */ ([]));
  const [room, setRoom] = useState(rowsAtOnce);
  const whole = askedForWhole || Math.max(Number(change.size), Number(change.old_size)) <= wholeUpTo;
  const query = { base_snapshot: diff.base_snapshot, snapshot: diff.snapshot, path: change.path, old_path: change.old_path };
  // While a task works, only the files that can be seen are fetched again.
  const version = useRef("");
  if (near) version.current = `${diff.base_snapshot} ${diff.snapshot} ${whole}`;
  /** @type {import("../ui/state.js").Loaded<FileDiff>} */
  const loaded = useLoad("lines", async (signal) => {
    const fetchLines = (/** @type {boolean} */ all) => get(`${taskPath(id)}/diff/file`, { ...query, whole_file: all }, { signal });
    const reply = await fetchLines(whole);
    return reply.hunks_omitted && whole ? fetchLines(false) : reply;
  }, { version: version.current });
  const highlighter = useHighlighter();
  const lines = useMemo(() => colour(linesOf(loaded.value?.hunks ?? []), highlighter, change.path), [loaded.value, highlighter]);
  if (!loaded.value) return problem(loaded) || null;
  if (loaded.value.hunks_omitted) return empty("This file's diff is too large to show. The downloaded patch has it.");

  const markEndings = lines.some((line) => line.ending === "LF");
  /** @type {(line: Line | undefined, side: "before" | "after") => Child} */
  function numberCell(line, side) {
    // A comment goes on the new file's line, unless only the old file has it.
    const takesComments = commenting && line?.[side] && (side === "after" || !line.after);
    const label = `Comment on ${side === "before" ? "removed " : ""}line ${line?.[side]}`;
    return h(`td.line-number.${line?.kind ?? "blank"}`,
      takesComments ? h("button", { tabIndex: -1, "aria-label": label, onClick: () => commenting.begin(change, line) }, line[side]) : line?.[side] || null);
  }
  /** @type {(line: Line | undefined, side: "before" | "after") => Child} */
  const half = (line, side) => [numberCell(line, side), line ? codeCell(line, markEndings) : h("td.blank")];
  const columns = split ? 4 : 3;
  /** @type {(cells: Child, own: (Line | undefined)[]) => Child} */
  const row = (cells, own) => group(own.map((line) => `${line?.before}:${line?.after}`).join(), h("tr", cells),
    [...new Set(own)].map((line) => line && commenting?.has(change, line) && h("tr", h("td.thread", { colSpan: columns }, commenting.draw(change, line)))));
  /** @param {import("./lines.js").Gap} gap */
  function gapRow({ hidden, at }) {
    const unfold = () => (at < 0 ? setAskedForWhole(true) : setUnfolded([...unfolded, at]));
    const text = plural(hidden, "unchanged line");
    return h("tr", h("td.gap", { colSpan: columns }, at < 0 && whole ? text : h("button", { tabIndex: -1, onClick: unfold }, `Show ${text}`)));
  }

  const rows = fold(lines, (line) => line.kind !== "context" || Boolean(commenting?.has(change, line)), unfolded).flatMap((part) => {
    if (!Array.isArray(part)) return [() => gapRow(part)];
    if (split) return pairUp(part).map(([left, right]) => () => row([half(left, "before"), half(right, "after")], [left, right]));
    return part.map((line) => () => row([numberCell(line, "before"), half(line, "after")], [line]));
  });
  return h(".patch", { tabIndex: 0, role: "group", "aria-label": `Lines of ${change.path}. Use the arrow keys.`, onKeyDown: arrowKeys("[tabindex='-1']") },
    loaded.error && problem(loaded),
    !markEndings && lines.some((line) => line.ending === "CRLF") && h("p.remark", "Lines end in CRLF."),
    h("table", { role: "presentation" },
      h("colgroup", (split ? ["number", "", "number", ""] : ["number", "number", ""]).map((kind) => h(`col.${kind}`))),
      h("tbody", rows.slice(0, room).map((draw) => draw()))),
    rows.length > room && h("button.more", { onClick: () => setRoom(2 * room) }, `Show more: ${plural(rows.length - room, "line")} left`));
}

/**
 * Why a file has no lines to show, if it has none.
 * @param {FileChange} change
 */
function withoutLines({ binary, lines_added: added, lines_removed: removed, old_mode: oldMode, mode, old_size: oldSize, size }) {
  if (binary) return `A binary file: ${[oldMode && bytes(oldSize), mode && bytes(size)].filter(Boolean).join(" → ")}.`;
  if (added + removed > 0) return "";
  return oldMode && mode ? "Its content is unchanged." : "An empty file.";
}

/** @param {FileChange} change */
function modeNote({ old_mode: oldMode, mode }) {
  if (!mode || mode === (oldMode || "100644")) return "";
  return { 100755: "executable", 120000: "symlink" }[mode] ?? (oldMode === "120000" ? "no longer a symlink" : "no longer executable");
}

/** @param {FileProps} props */
export function File(props) {
  const { change } = props;
  const kind = enumWord(change.kind);
  const changed = change.lines_added + change.lines_removed;
  const box = useRef(null);
  const near = useNear(box);
  const seen = useRef(false);
  seen.current ||= near;
  const [open, setOpen] = useState(changed <= openUpTo);
  const remark = withoutLines(change);
  // Until its lines arrive a file takes about the room that they will, so that few files are fetched at once.
  const style = { "--expected": `${Math.min(changed + 2, 40) * 22}px` };
  return h("section.file", { ref: box, "data-path": change.path, style },
    h("h3", h("button", { "aria-expanded": open, onClick: () => setOpen(!open) },
      h("code.path", change.old_path && [h("span.dim", exact(change.old_path), " → ")], exact(change.path)),
      kind !== "modified" && badge(kind), modeNote(change) && badge(modeNote(change)),
      change.test && (kind === "added" ? badge("new test", "good") : badge("changed test", "warn")),
      change.binary ? h("span.counts.dim", "binary") : lineCounts(change))),
    !open && changed > openUpTo && h("button.more", { onClick: () => setOpen(true) }, `Show ${plural(changed, "changed line")}`),
    open && (remark ? h("p.remark", remark) : seen.current ? h(Lines, { ...props, near }) : h(".loading")));
}
