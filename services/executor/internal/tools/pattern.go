package tools

import (
	"bytes"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// matcher finds a pattern in lines. It is not for concurrent use.
type matcher struct {
	*regexp.Regexp
	// matches is a quicker Match.
	matches func(line []byte) bool
}

func compilePattern(pattern string, literal, ignoreCase bool) (*matcher, error) {
	if literal {
		pattern = regexp.QuoteMeta(pattern)
	}
	// An accent is one character or two, and looks the same. In a character class the two would mean something else.
	if composed, decomposed := norm.NFC.String(pattern), norm.NFD.String(pattern); composed != decomposed && (literal || !strings.Contains(pattern, "[")) {
		pattern = pattern + "|" + composed + "|" + decomposed
	}
	if ignoreCase {
		pattern = "(?i)" + pattern
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	// Looking first for text that every match contains is many times faster than the regexp engine.
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	parts := []*syntax.Regexp{parsed}
	if parsed.Op == syntax.OpConcat {
		parts = parsed.Sub
	}
	var needle []byte
	folded := false
	for _, part := range parts {
		text, fold := string(part.Rune), part.Flags&syntax.FoldCase != 0
		isASCII := len(text) == len(part.Rune)
		if part.Op == syntax.OpLiteral && len(text) > len(needle) && (isASCII || !fold) && !strings.ContainsRune(text, utf8.RuneError) {
			needle, folded = []byte(text), fold
		}
	}
	if !folded {
		return &matcher{re, func(line []byte) bool { return bytes.Contains(line, needle) && re.Match(line) }}, nil
	}
	needle = bytes.ToLower(needle)
	var lower []byte
	return &matcher{re, func(line []byte) bool {
		lower = append(lower[:0], line...)
		for i, c := range lower {
			if c >= utf8.RuneSelf {
				return re.Match(line)
			} else if 'A' <= c && c <= 'Z' {
				lower[i] += 'a' - 'A'
			}
		}
		return bytes.Contains(lower, needle) && re.Match(line)
	}}, nil
}
