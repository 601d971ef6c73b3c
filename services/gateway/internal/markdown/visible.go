// Package markdown makes text safe on its way from a forge to an agent, and from an agent to a forge.
package markdown

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	renderer "github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/util"
	"golang.org/x/net/html"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
	"github.com/piharness/pi-harness/internal/core/shorten"
)

// maxSource bounds the work that a stranger's comment can cause. It is twice what GitHub allows.
const maxSource = 128 << 10

// toHTML leaves out the parser for emphasis, so that a name such as __init__.py stays whole.
var toHTML = goldmark.New(
	goldmark.WithParser(parser.NewParser(
		parser.WithBlockParsers(parser.DefaultBlockParsers()...),
		parser.WithParagraphTransformers(parser.DefaultParagraphTransformers()...),
		parser.WithInlineParsers(
			util.Prioritized(parser.NewCodeSpanParser(), 100), util.Prioritized(parser.NewLinkParser(), 200),
			util.Prioritized(parser.NewAutoLinkParser(), 300), util.Prioritized(parser.NewRawHTMLParser(), 400)),
	)),
	goldmark.WithExtensions(extension.Table, extension.Footnote),
	goldmark.WithRendererOptions(renderer.WithUnsafe()),
)

var (
	// unseen lists the elements whose content a forge does not show.
	unseen     = []string{"script", "style", "template", "title", "noscript", "noembed", "noframes", "iframe", "object", "video", "audio", "svg", "math", "rp"}
	blocks     = []string{"p", "div", "br", "hr", "tr", "ul", "ol", "details", "summary", "h1", "h2", "h3", "h4", "h5", "h6"}
	blankLines = lazyregexp.New(`\n{3,}`)
)

// Visible returns what a person sees of a comment on its page. That leaves out HTML comments and attributes, the targets
// and titles of links, images' descriptions, unused definitions, and characters that have no shape.
func Visible(source string) string { return read(source, false) }

// OwnWords is Visible without quotations and code, where a mention calls nobody.
func OwnWords(source string) string { return read(source, true) }

// Printable removes the characters that have no shape.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			return -1
		}
		return r
	}, text)
}

func read(source string, ownWords bool) string {
	source = shorten.Bytes(source, maxSource)
	var page bytes.Buffer
	_ = toHTML.Convert([]byte(strings.TrimPrefix(source, "\ufeff")), &page) // A buffer takes every write.
	root, err := html.Parse(&page)
	if err != nil {
		// It is nested too deeply for a browser too.
		return ""
	}
	return strings.TrimSpace(Printable(textOf(root, ownWords)))
}

func textOf(node *html.Node, ownWords bool) string {
	if node.Type == html.TextNode {
		return node.Data
	}
	tag := node.Data
	hidden := slices.Contains(unseen, tag) || slices.ContainsFunc(node.Attr, func(a html.Attribute) bool { return a.Key == "hidden" })
	if node.Type == html.CommentNode || hidden || ownWords && (tag == "blockquote" || tag == "pre" || tag == "code") {
		return ""
	}
	var children strings.Builder
	number, _ := strconv.Atoi(cmp.Or(attribute(node, "start"), "1"))
	for child := range node.ChildNodes() {
		// People refer to the items of an ordered list by number.
		if isItem := child.Type == html.ElementNode && child.Data == "li"; isItem && tag == "ol" {
			children.WriteString(strconv.Itoa(number) + ". ")
			number++
		} else if isItem {
			children.WriteString("- ")
		}
		children.WriteString(textOf(child, ownWords))
	}
	text := children.String()
	switch {
	case tag == "pre" && node.FirstChild != nil && attribute(node.FirstChild, "class") == "language-suggestion":
		return "\nSuggested replacement:\n" + Fence(text) + "\n"
	case tag == "pre":
		return "\n" + Fence(text) + "\n"
	case tag == "code" && node.Parent.Data != "pre":
		return "`" + text + "`"
	case tag == "blockquote":
		return prefixLines("> ", strings.TrimSpace(text)) + "\n"
	case tag == "li":
		return strings.ReplaceAll(blankLines().ReplaceAllString(strings.TrimSpace(text), "\n\n"), "\n", "\n  ")
	case tag == "td" || tag == "th":
		return text + " |"
	case tag == "tr":
		return strings.ReplaceAll(text, "\n", " ")
	case slices.Contains(blocks, tag):
		return text + "\n"
	}
	return text
}

func attribute(node *html.Node, name string) string {
	for _, a := range node.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}

func prefixLines(prefix, text string) string {
	return prefix + strings.ReplaceAll(text, "\n", "\n"+prefix)
}
