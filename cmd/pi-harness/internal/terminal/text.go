// Package terminal prints text that cannot be trusted.
//
// Goals, file names, model replies and tool output may hold escape codes, control characters and
// bidirectional overrides. Everything printed through this package shows those as visible escapes,
// so that they cannot move the cursor, set the title or reorder what a person is asked to approve.
package terminal

import (
	"fmt"
	"io"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"github.com/piharness/pi-harness/internal/core/shorten"
)

// Line makes s safe to print on one line.
func Line(s string) string { return escape(s, false) }

// Block makes s safe to print, keeping its line breaks and tabs.
func Block(s string) string { return escape(strings.ReplaceAll(s, "\r\n", "\n"), true) }

// Brief makes s safe, joins its lines and cuts it to width columns.
func Brief(s string, width int) string {
	// No more than this can show, so a huge output costs no more than a short one.
	s = shorten.Bytes(s, 64*max(width, 1))
	return Truncate(Line(strings.Join(strings.Fields(s), " ")), width)
}

// JSON rewrites the characters that JSON allows raw, and a terminal would obey, as \u escapes.
// The value that the text encodes stays the same.
func JSON(text []byte) []byte {
	out := make([]byte, 0, len(text)+1)
	for {
		plain := 0
		for plain < len(text) && text[plain] < 0x7f {
			plain++
		}
		out, text = append(out, text[:plain]...), text[plain:]
		if len(text) == 0 {
			return out
		}
		r, size := utf8.DecodeRune(text)
		if isActive(r) {
			out = fmt.Appendf(out, `\u%04x`, r)
		} else {
			out = append(out, text[:size]...)
		}
		text = text[size:]
	}
}

// Width counts the columns that safe, unstyled text takes.
func Width(s string) int {
	_, columns := fit(s, math.MaxInt)
	return columns
}

// Truncate cuts safe, unstyled text to width columns, never inside a character.
func Truncate(s string, width int) string {
	if end, _ := fit(s, width); end == len(s) {
		return s
	}
	if width < 1 {
		return ""
	}
	end, _ := fit(s, width-1)
	return s[:end] + "…"
}

// fit returns where the characters that fit in width columns end, and how many columns they take.
func fit(s string, width int) (end, used int) {
	for end < len(s) {
		size, columns := 1, 1
		// Finding where a character ends is slow, and needless between two ASCII bytes.
		if s[end] >= utf8.RuneSelf || end+1 < len(s) && s[end+1] >= utf8.RuneSelf {
			var cluster string
			cluster, _, columns, _ = uniseg.FirstGraphemeClusterInString(s[end:], -1)
			size = len(cluster)
		}
		if used+columns > width {
			break
		}
		end, used = end+size, used+columns
	}
	return end, used
}

// Pad fills safe, unstyled text with spaces to width columns.
func Pad(s string, width int) string {
	return s + strings.Repeat(" ", max(0, width-Width(s)))
}

func isActive(r rune) bool {
	return unicode.IsControl(r) || r > 0xff && (unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029')
}

func escape(s string, keepLayout bool) string {
	var out strings.Builder
	out.Grow(len(s))
	for {
		plain := 0
		for plain < len(s) && ' ' <= s[plain] && s[plain] <= '~' {
			plain++
		}
		out.WriteString(s[:plain])
		s = s[plain:]
		if s == "" {
			return out.String()
		}
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, s[0])
		case !isActive(r), keepLayout && (r == '\n' || r == '\t'):
			out.WriteString(s[:size])
		case r == '\n':
			out.WriteString(`\n`)
		case r == '\t':
			out.WriteString(`\t`)
		case r == '\r':
			out.WriteString(`\r`)
		case r < utf8.RuneSelf:
			fmt.Fprintf(&out, `\x%02x`, r)
		default:
			fmt.Fprintf(&out, `\u%04x`, r)
		}
		s = s[size:]
	}
}

// JSONWriter passes each write through JSON. A write must not end inside a character.
type JSONWriter struct{ io.Writer }

func (w JSONWriter) Write(text []byte) (int, error) {
	if _, err := w.Writer.Write(JSON(text)); err != nil {
		return 0, err
	}
	return len(text), nil
}
