// Draws a model's Markdown from its parsed tokens. HTML in it stays text, and an image becomes a link, so that it loads nothing.

import { isWebAddress } from "../format.js";
import { useMemo } from "../lib/hooks.js";
import { Lexer } from "../lib/marked.js";
import { h } from "./dom.js";
import { decodeEntities, highlight, useHighlighter } from "./highlight.js";
import { outsideLink } from "./parts.js";

// Parsing some texts takes time that grows with the square of their length.
const mostText = 50_000;

/** @param {{code: string, language: string}} props */
function CodeBlock({ code, language }) {
  const highlighter = useHighlighter();
  const lines = useMemo(() => highlight(highlighter, language, code.split("\n")), [highlighter, language, code]);
  return h("pre.output", { tabIndex: 0 }, lines.map((pieces) => [pieces.map(({ text, kind }) => h(`span.${kind}`, text)), "\n"]));
}

/**
 * @param {import("marked").Token[]} [tokens]
 * @returns {Child}
 */
const drawAll = (tokens = []) => tokens.map((token) => draw(/** @type {import("marked").MarkedToken} */ (token)));

/**
 * @param {import("marked").MarkedToken} token
 * @returns {Child}
 */
function draw(token) {
  switch (token.type) {
    case "space": case "def": return null;
    case "br": case "hr": return h(token.type);
    case "strong": case "em": case "del": case "blockquote": return h(token.type, drawAll(token.tokens));
    case "paragraph": return h("p", drawAll(token.tokens));
    // A model's headings are not the page's.
    case "heading": return h("p", h("strong", drawAll(token.tokens)));
    case "text": return token.tokens ? drawAll(token.tokens) : decodeEntities(token.text);
    case "escape": return token.text;
    case "codespan": return h("code", token.text);
    case "code": return h(CodeBlock, { code: token.text, language: token.lang?.split(" ")[0] ?? "" });
    case "checkbox": return token.checked ? "☑ " : "☐ ";
    case "list": return h(token.ordered ? "ol" : "ul", { start: token.start || undefined }, token.items.map((item) => h("li", drawAll(item.tokens))));
    case "link": return isWebAddress(token.href) ? outsideLink(token.href, drawAll(token.tokens)) : token.raw;
    case "image": return isWebAddress(token.href) ? outsideLink(token.href, `Image: ${token.text}`) : token.raw;
    case "table": return h(".table", { tabIndex: 0 }, h("table",
      h("thead", h("tr", token.header.map((cell) => h("th", drawAll(cell.tokens))))),
      h("tbody", token.rows.map((row) => h("tr", row.map((cell) => h("td", drawAll(cell.tokens))))))));
    default: return h("span.prose", token.raw);
  }
}

/** @param {{text: string}} props */
export function Markdown({ text }) {
  return useMemo(() => {
    try {
      if (text.length <= mostText) return h(".markdown", drawAll(Lexer.lex(text, { gfm: true, breaks: true })));
    } catch {
      // It nests too deeply.
    }
    return h("p.markdown.prose", text);
  }, [text]);
}
