package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// defaultWidth applies to files and pipes, where long lines cost nothing.
const defaultWidth = 160

// Printer writes untrusted text. It is not safe for concurrent use.
type Printer struct {
	out    io.Writer
	screen *os.File // nil unless out is a terminal
	colour bool
	width  int
	status bool // a status line is showing
	err    error
}

// NewPrinter prints to out, in colour if that is a terminal and NO_COLOR is not set.
func NewPrinter(out io.Writer) *Printer {
	p := &Printer{out: out, width: defaultWidth}
	if IsTerminal(out) {
		p.screen = out.(*os.File)
		p.colour = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	}
	return p
}

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Into returns a printer with p's colours that writes to out, for a screen of the given width.
func (p *Printer) Into(out io.Writer, width int) *Printer {
	return &Printer{out: out, colour: p.colour, width: width}
}

// IsTerminal reports whether a person is looking at the output as it is written.
func (p *Printer) IsTerminal() bool { return p.screen != nil }

// Width is the number of columns to fill.
func (p *Printer) Width() int {
	if p.screen != nil {
		if width, _, err := term.GetSize(int(p.screen.Fd())); err == nil && width > 0 {
			return width
		}
	}
	return p.width
}

// Err is the first error in writing.
func (p *Printer) Err() error { return p.err }

// Printf is fmt.Printf with every argument made safe for one line. Only the format is trusted.
func (p *Printer) Printf(format string, args ...any) {
	safe := make([]any, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case Span:
			safe[i] = arg.Style.wrap(Line(arg.Text), p.colour)
		case int, int32, int64, float64, bool:
			safe[i] = arg
		default:
			safe[i] = Line(fmt.Sprint(arg))
		}
	}
	p.write(fmt.Sprintf(format, safe...))
}

// Block prints text of many lines, each after the indent.
func (p *Printer) Block(indent string, text Span) {
	var out strings.Builder
	for line := range strings.Lines(strings.TrimRight(Block(text.Text), "\n")) {
		out.WriteString(indent + text.Style.wrap(strings.TrimSuffix(line, "\n"), p.colour) + "\n")
	}
	p.write(out.String())
}

// Patch prints a unified diff in its usual colours.
func (p *Printer) Patch(patch string) {
	styles := map[byte]Style{'+': Green, '-': Red, '@': Cyan, 'd': Bold}
	for line := range strings.Lines(patch) {
		p.Block("", styles[line[0]].Of(line))
	}
}

// Status shows a line that the next output replaces. Off a terminal it does nothing.
func (p *Printer) Status(text string) {
	if p.screen == nil || os.Getenv("TERM") == "dumb" {
		return
	}
	p.write(Dim.wrap(Brief(text, p.Width()-1), p.colour))
	p.status = text != ""
}

// Table prints rows in aligned columns. The last column is cut to fit the width.
func (p *Printer) Table(indent string, rows [][]Span) {
	var widths []int
	for _, row := range rows {
		for column, cell := range row[:len(row)-1] {
			if column == len(widths) {
				widths = append(widths, 0)
			}
			widths[column] = max(widths[column], Width(Line(cell.Text)))
		}
	}
	const gap, narrowest = 2, 16
	var out strings.Builder
	width := p.Width()
	for _, row := range rows {
		line, room := indent, width-len(indent)
		for column, cell := range row[:len(row)-1] {
			line += cell.Style.wrap(Pad(Line(cell.Text), widths[column]+gap), p.colour)
			room -= widths[column] + gap
		}
		last := row[len(row)-1]
		line += last.Style.wrap(Brief(last.Text, max(room, narrowest)), p.colour)
		out.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	p.write(out.String())
}

// Row makes a table row of one style.
func Row(style Style, cells ...string) []Span {
	row := make([]Span, len(cells))
	for i, cell := range cells {
		row[i] = style.Of(cell)
	}
	return row
}

func (p *Printer) write(safe string) {
	if p.status {
		safe, p.status = "\r\x1b[K"+safe, false
	}
	if p.err == nil && safe != "" {
		_, p.err = io.WriteString(p.out, safe)
	}
}
