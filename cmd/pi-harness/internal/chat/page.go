package chat

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
)

const tab = "    "

// page turns untrusted text into lines that are safe, styled and no wider than the screen.
type page struct {
	like  *terminal.Printer
	width int
}

// draw returns what print prints.
func (p page) draw(print func(*terminal.Printer)) []string {
	var text strings.Builder
	print(p.like.Into(&text, p.width))
	return p.fit(text.String())
}

// fit breaks what a printer wrote into lines.
func (p page) fit(printed string) []string {
	if printed == "" {
		return nil
	}
	return strings.Split(ansi.Hardwrap(strings.ReplaceAll(strings.Trim(printed, "\n"), "\t", tab), p.width, true), "\n")
}

// styled is one line's worth of text.
func (p page) styled(style terminal.Style, text string) string {
	var out strings.Builder
	p.like.Into(&out, p.width).Printf("%s", style.Of(text))
	return out.String()
}

// prose wraps text between words, under a lead such as a bullet.
func (p page) prose(lead string, style terminal.Style, text string) []string {
	lines := p.narrowed(terminal.Width(lead)).wrap(strings.TrimRight(safe(text), "\n"))
	for i, line := range lines {
		lines[i] = p.styled(style, line)
	}
	return hangingIndent(p.styled(style, lead), lines)
}

// brief is the start of text, on one line.
func (p page) brief(style terminal.Style, text string) string {
	return p.styled(style, terminal.Brief(text, p.width))
}

func (p page) wrap(text string) []string { return strings.Split(ansi.Wrap(text, p.width, ""), "\n") }

func (p page) narrowed(columns int) page {
	const narrowest = 8
	return page{p.like, max(p.width-columns, narrowest)}
}

func safe(text string) string { return strings.ReplaceAll(terminal.Block(text), "\t", tab) }

// hangingIndent puts lead before the first line, and as many spaces before the others.
func hangingIndent(lead string, lines []string) []string {
	for i := range lines {
		lines[i] = lead + lines[i]
		lead = strings.Repeat(" ", ansi.StringWidth(lead))
	}
	return lines
}

func last(lines []string, n int) []string { return lines[max(0, len(lines)-max(n, 0)):] }
