// Syntax highlighting, as lists of classed pieces of text. The library is large, so it is fetched when first needed.

import { useEffect } from "../lib/hooks.js";
import { Store, useStore } from "./state.js";

/** @typedef {{text: string, kind: string}} Piece */

// Grammars are regular expressions, which can take very long on huge or minified files.
const [mostText, longestLine] = [300_000, 2000];
const entities = new Map([["&amp;", "&"], ["&lt;", "<"], ["&gt;", ">"], ["&quot;", '"'], ["&#x27;", "'"], ["&#39;", "'"]]);

/** @param {string} text */
export const decodeEntities = (text) => text.replace(/&[#\w]+;/g, (entity) => entities.get(entity) ?? entity);

const library = new Store(/** @type {Highlighter | null} */ (null));

/** Returns the library once it has arrived. Until then, or if it never does, code is shown plain. */
export function useHighlighter() {
  useEffect(() => {
    if (!library.value) import("../lib/highlight.js").then((module) => library.value || library.set(module.default), () => {});
  }, []);
  return useStore(library);
}

/**
 * Highlights the lines of one text.
 * @param {Highlighter | null} highlighter
 * @param {string} language a name or a file extension
 * @param {string[]} lines
 * @returns {Piece[][]}
 */
export function highlight(highlighter, language, lines) {
  const code = lines.join("\n");
  if (!highlighter?.getLanguage(language) || code.length > mostText || lines.some((line) => line.length > longestLine)) {
    return lines.map((text) => [{ text, kind: "" }]);
  }
  // The library's result is escaped text inside spans. It is taken apart as a string, and never given to the browser as markup.
  const spans = highlighter.highlight(code, { language, ignoreIllegals: true }).value;
  /** @type {Piece[][]} */
  const result = [[]];
  const open = [];
  for (const [token, kind] of spans.matchAll(/<span class="([^"]*)">|<\/span>|\n|[^<\n]+/g)) {
    if (kind !== undefined) open.push(kind.split(" ")[0]);
    else if (token === "</span>") open.pop();
    else if (token === "\n") result.push([]);
    else result[result.length - 1].push({ text: decodeEntities(token), kind: open.at(-1) ?? "" });
  }
  // Colour must never change what a reviewer reads.
  return lines.map((text, i) => (result[i]?.map((piece) => piece.text).join("") === text ? result[i] : [{ text, kind: "" }]));
}
