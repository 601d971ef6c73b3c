package tools

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// view is a file's text simplified for matching, with the way back to the file's own bytes. Every line ends in LF.
// A loose view is also in NFKC, with plain quotes, hyphens and spaces, and no blanks at the ends of lines.
type view struct {
	text  string
	loose bool
	// spans has, for each byte of text, the piece of the file that it came from. It is nil when text is the file.
	spans []span
}

type span struct{ start, end int32 }

func newView(file string, loose bool) *view {
	if !loose && !strings.Contains(file, "\r") {
		return &view{text: file}
	}
	text, spans := make([]byte, 0, len(file)), make([]span, 0, len(file))
	for i := 0; i < len(file); {
		piece, size := file[i:i+1], 1
		switch {
		case strings.HasPrefix(file[i:], "\r\n"):
			piece, size = "\n", 2
		case piece == "\r" || piece == "\n":
			piece = "\n"
		case loose && (file[i] >= utf8.RuneSelf || i+1 < len(file) && file[i+1] >= utf8.RuneSelf):
			if r, width := utf8.DecodeRuneInString(file[i:]); r != utf8.RuneError || width > 1 {
				size = max(width, norm.NFKC.NextBoundaryInString(file[i:], true))
				piece = file[i : i+size]
				if !utf8.ValidString(piece) {
					piece, size = file[i:i+width], width
				}
				piece = strings.Map(plain, norm.NFKC.String(piece))
			}
		}
		for loose && piece == "\n" && len(text) > 0 && (text[len(text)-1] == ' ' || text[len(text)-1] == '\t') {
			text, spans = text[:len(text)-1], spans[:len(spans)-1]
		}
		text = append(text, piece...)
		for range len(piece) {
			spans = append(spans, span{int32(i), int32(i + size)})
		}
		i += size
	}
	return &view{text: string(text), loose: loose, spans: spans}
}

// plain maps what NFKC leaves of typographic punctuation.
func plain(r rune) rune {
	switch {
	case '\u2018' <= r && r <= '\u201b':
		return '\''
	case '\u201c' <= r && r <= '\u201f':
		return '"'
	case '\u2010' <= r && r <= '\u2015', r == '\u2212':
		return '-'
	}
	return r
}

// simplify treats other text as this view's was.
func (v *view) simplify(text string) string { return newView(text, v.loose).text }

// find returns the first two places of needle, overlapping ones included, or else all that do not overlap.
func (v *view) find(needle string, all bool) []int {
	var found []int
	for from := 0; all || len(found) < 2; from++ {
		i := strings.Index(v.text[from:], needle)
		if i < 0 {
			break
		}
		from += i
		if v.isBoundary(from) && v.isBoundary(from+len(needle)) {
			found = append(found, from)
			if all {
				from += len(needle) - 1
			}
		}
	}
	return found
}

// isBoundary is false inside what one piece of the file became, such as between the letters of a ligature.
func (v *view) isBoundary(i int) bool {
	return v.spans == nil || i == 0 || i == len(v.text) || v.spans[i] != v.spans[i-1]
}

func (v *view) startOf(i int) int {
	if v.spans == nil {
		return i
	}
	return int(v.spans[i].start)
}

func (v *view) endOf(i int) int {
	if v.spans == nil {
		return i + 1
	}
	return int(v.spans[i].end)
}

func (v *view) line(i int) int { return 1 + strings.Count(v.text[:i], "\n") }
