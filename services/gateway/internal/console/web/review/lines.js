// Turns a file's hunks into the rows that a diff shows. Nothing here touches the page.

import { highlight } from "../ui/highlight.js";

/**
 * @typedef {object} Line
 * @property {"context" | "added" | "removed"} kind
 * @property {number} before its number in the old file, or 0
 * @property {number} after its number in the new file, or 0
 * @property {string} text without its line break
 * @property {"LF" | "CRLF" | "none"} ending
 * @property {number} hunk
 * @property {(import("../ui/highlight.js").Piece & {changed?: boolean})[]} pieces
 */

/** @typedef {{hidden: number, at: number}} Gap unchanged lines that are left out, from the index `at` */

const contextLines = 3;
const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const multibyte = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;

/**
 * Reads bytes as UTF-8. Any other byte becomes a lone surrogate, so that it keeps its value and is shown by its code.
 * @param {string} bytes one character for each
 */
const decode = (bytes) => bytes.replace(multibyte, (sequence) => {
  const values = Uint8Array.from(sequence, (c) => c.charCodeAt(0));
  try {
    return utf8.decode(values);
  } catch {
    return String.fromCharCode(...Array.from(values, (value) => 0xdc00 + value));
  }
});

/** @param {FileDiff["hunks"]} hunks */
export function linesOf(hunks) {
  /** @type {Line[]} */
  const lines = [];
  hunks.forEach(({ old_start: before, new_start: after, lines: encoded }, hunk) => {
    for (const raw of decode(atob(encoded)).split("\n").slice(0, -1)) {
      if (raw[0] === "\\") {
        const last = lines[lines.length - 1];
        Object.assign(last, { text: last.text + (last.ending === "CRLF" ? "\r" : ""), ending: "none" });
        continue;
      }
      const kind = raw[0] === "+" ? "added" : raw[0] === "-" ? "removed" : "context";
      const crlf = raw.endsWith("\r");
      lines.push({
        kind, hunk, before: kind === "added" ? 0 : before++, after: kind === "removed" ? 0 : after++,
        text: raw.slice(1, crlf ? -1 : undefined), ending: crlf ? "CRLF" : "LF", pieces: [],
      });
    }
  });
  return lines;
}

/**
 * Gives each line its highlighted pieces, and marks the part that differs between a removed line and its replacement.
 * @param {Line[]} lines
 * @param {Highlighter | null} highlighter
 * @param {string} path
 */
export function colour(lines, highlighter, path) {
  const language = path.split("/").pop()?.split(".").pop()?.toLowerCase() ?? "";
  for (const other of ["added", "removed"]) {
    const side = lines.filter((line) => line.kind !== other);
    highlight(highlighter, language, side.map((line) => line.text)).forEach((pieces, i) => { side[i].pieces = pieces; });
  }
  for (const [left, right] of pairUp(lines)) {
    if (left && right && left !== right) markDifference(left, right);
  }
  return lines;
}

/**
 * @param {Line} removed
 * @param {Line} added
 */
function markDifference(removed, added) {
  const [a, b] = [removed, added].map(({ text }) => text.match(/[\p{L}\p{M}\p{N}_]+|./gsu) ?? []);
  const shortest = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < shortest && a[head] === b[head]) head++;
  while (tail < shortest - head && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const [start, end] = [a.slice(0, head).join(""), a.slice(a.length - tail).join("")];
  // Lines with little in common are better read whole.
  if ((start + end).trim().length < Math.min(removed.text.trim().length, added.text.trim().length) / 3) return;
  for (const line of [removed, added]) {
    let offset = 0;
    line.pieces = line.pieces.flatMap(({ text, kind }) => {
      const [from, to] = [start.length, line.text.length - end.length].map((cut) => Math.max(0, cut - offset));
      offset += text.length;
      return [{ text: text.slice(0, from), kind }, { text: text.slice(from, to), kind, changed: true }, { text: text.slice(to), kind }].filter((piece) => piece.text);
    });
  }
}

/**
 * Sets removed lines beside the added ones that follow them. An unchanged line is on both sides.
 * @param {Line[]} lines
 */
export function pairUp(lines) {
  /** @type {[Line | undefined, Line | undefined][]} */
  const pairs = [];
  let unanswered = 0;
  for (const line of lines) {
    if (line.kind === "added" && unanswered > 0) {
      pairs[pairs.length - unanswered--][1] = line;
    } else {
      pairs.push([line.kind === "added" ? undefined : line, line.kind === "removed" ? undefined : line]);
      unanswered = line.kind === "removed" ? unanswered + 1 : 0;
    }
  }
  return pairs;
}

/**
 * Cuts a file's lines into the runs to show and the gaps between them.
 * @param {Line[]} lines
 * @param {(line: Line) => boolean} matters whether a line has to be shown, with its neighbours
 * @param {number[]} unfolded the gaps that have been opened
 */
export function fold(lines, matters, unfolded) {
  const shown = lines.map(() => false);
  lines.forEach((line, i) => {
    if (matters(line)) shown.fill(true, Math.max(0, i - contextLines), i + contextLines + 1);
  });
  /** @type {(Line[] | Gap)[]} */
  const parts = [];
  for (let at = 0, end = 0; at < lines.length; at = end) {
    while (end < lines.length && shown[end] === shown[at] && lines[end].hunk === lines[at].hunk) end++;
    // Lines before this hunk that the server did not send.
    const unsent = lines[at].hunk === lines[at - 1]?.hunk || !lines[at].after ? 0 : lines[at].after - 1 - (lines[at - 1]?.after ?? 0);
    if (unsent > 0) parts.push({ hidden: unsent, at: -1 });
    parts.push(shown[at] || end - at < contextLines || unfolded.includes(at) ? lines.slice(at, end) : { hidden: end - at, at });
  }
  return parts;
}
