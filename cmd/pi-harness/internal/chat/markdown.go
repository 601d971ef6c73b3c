package chat

import (
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	tables "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
)

const (
	italic    terminal.Style = "3"
	underline terminal.Style = "4"
	// Past this size a reply is shown as it is, since some Markdown takes quadratic time to parse.
	maxMarkdown = 64 << 10
)

// markdown lays out a reply, whole or still arriving. It hides nothing that a model wrote: a link shows its
// address, and HTML and character references stay as they were typed.
func (p page) markdown(source string) []string {
	if len(source) > maxMarkdown {
		return p.prose("", terminal.Plain, source)
	}
	m := markdown(safe(source))
	return m.blocks(p, goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(m)), true)
}

// markdown is the source that a tree's nodes point into.
type markdown []byte

func (m markdown) blocks(p page, parent ast.Node, spaced bool) (lines []string) {
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		if spaced && len(lines) > 0 {
			lines = append(lines, "")
		}
		lines = append(lines, m.block(p, node)...)
	}
	return lines
}

func (m markdown) block(p page, node ast.Node) []string {
	switch node := node.(type) {
	case *ast.Heading:
		return p.wrap(m.inline(p, node, terminal.Bold+";"+underline))
	case *ast.Paragraph, *ast.TextBlock:
		return p.wrap(m.inline(p, node, terminal.Plain))
	case *ast.ThematicBreak:
		return []string{p.styled(terminal.Dim, strings.Repeat("─", p.width))}
	case *ast.Blockquote:
		lines := m.blocks(p.narrowed(2), node, true)
		for i, line := range lines {
			lines[i] = p.styled(terminal.Dim, "│ ") + line
		}
		return lines
	case *ast.List:
		return m.list(p, node)
	case *tables.Table:
		return m.table(p, node)
	}
	source := string(node.Lines().Value(m))
	if code, ok := node.(*ast.FencedCodeBlock); ok {
		if lines := p.highlighted(string(code.Language(m)), source); lines != nil {
			return lines
		}
	}
	if html, ok := node.(*ast.HTMLBlock); ok && html.HasClosure() {
		source += string(html.ClosureLine.Value(m))
	}
	return p.draw(func(out *terminal.Printer) { out.Block("  ", terminal.Cyan.Of(source)) })
}

func (m markdown) list(p page, list *ast.List) (lines []string) {
	number := list.Start
	for item := list.FirstChild(); item != nil; item, number = item.NextSibling(), number+1 {
		lead := "• "
		if list.IsOrdered() {
			lead = fmt.Sprint(number, ". ")
		}
		body := m.blocks(p.narrowed(terminal.Width(lead)), item, !list.IsTight)
		if len(body) == 0 {
			body = []string{""}
		}
		lines = append(lines, hangingIndent(lead, body)...)
	}
	return lines
}

func (m markdown) table(p page, table *tables.Table) (lines []string) {
	var rows [][]string
	widths := make([]int, len(table.Alignments))
	for row, style := table.FirstChild(), terminal.Bold; row != nil; row, style = row.NextSibling(), terminal.Plain {
		var cells []string
		for cell := row.FirstChild(); cell != nil && len(cells) < len(widths); cell = cell.NextSibling() {
			content := m.inline(p, cell, style)
			widths[len(cells)] = max(widths[len(cells)], ansi.StringWidth(content))
			cells = append(cells, content)
		}
		rows = append(rows, cells)
	}
	for _, cells := range rows {
		for i := range len(cells) - 1 {
			cells[i] += strings.Repeat(" ", widths[i]-ansi.StringWidth(cells[i]))
		}
		lines = append(lines, p.wrap(strings.Join(cells, p.styled(terminal.Dim, " │ ")))...)
	}
	return lines
}

func (m markdown) inline(p page, parent ast.Node, style terminal.Style) string {
	with := func(more terminal.Style) terminal.Style {
		return terminal.Style(strings.TrimPrefix(string(style+";"+more), ";"))
	}
	var out strings.Builder
	// Each word has its own codes, so that a line can end after any of them.
	write := func(style terminal.Style, text string) {
		for word := range strings.SplitAfterSeq(strings.ReplaceAll(text, "\n", " "), " ") {
			bare := strings.TrimSuffix(word, " ")
			out.WriteString(p.styled(style, bare) + word[len(bare):])
		}
	}
	link := func(node ast.Node, address []byte) {
		out.WriteString(m.inline(p, node, with(underline)))
		write(terminal.Dim, " ("+string(address)+")")
	}
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		switch node := node.(type) {
		case *ast.Text:
			value := node.Value(m)
			if !node.IsRaw() {
				value = util.UnescapePunctuations(value)
			}
			write(style, string(value))
			if node.SoftLineBreak() || node.HardLineBreak() {
				out.WriteByte('\n')
			}
		case *ast.CodeSpan:
			out.WriteString(m.inline(p, node, with(terminal.Cyan)))
		case *ast.Emphasis:
			out.WriteString(m.inline(p, node, with([]terminal.Style{italic, terminal.Bold}[node.Level-1])))
		case *ast.Link:
			link(node, node.Destination)
		case *ast.Image:
			link(node, node.Destination)
		case *ast.AutoLink:
			write(with(underline), string(node.Label(m)))
		case *ast.RawHTML:
			write(style, string(node.Segments.Value(m)))
		}
	}
	return out.String()
}
