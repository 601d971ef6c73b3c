package testfiles

import (
	"strings"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
)

var (
	rustTestAttribute = lazyregexp.New(`^#\[\s*(cfg\s*\(\s*(all\s*\(([^()]*,)?\s*)?test\b|(\w+::)*test\b)`)
	// rustToken matches a comment, a character, the start of a raw string, a string, an attribute's start, or a bracket.
	rustToken = lazyregexp.New(`//[^\n]*|/\*(?s:.*?)\*/|'(?:\\.[^']*|[^'\\])'|\bb?r#*"|"(?:\\(?s:.)|[^"\\])*"|#\[|[{}\[\]();]`)
)

// rustTests cuts out a file's top-level items that exist only in tests, which Rust keeps beside the code.
func rustTests(text string) (string, string) {
	var code, tests strings.Builder
	depth, start, isTest := 0, 0, false
	for at := 0; ; {
		match := rustToken().FindStringIndex(text[at:])
		if match == nil {
			code.WriteString(text[start:])
			return code.String(), tests.String()
		}
		from, token := at+match[0], text[at+match[0]:at+match[1]]
		at += match[1]
		switch token {
		case "#[":
			isTest = isTest || depth == 0 && rustTestAttribute().MatchString(text[from:])
			depth++
		case "{", "[", "(":
			depth++
		case "}", "]", ")":
			depth--
		}
		if token[0] == 'r' || token[0] == 'b' {
			closing := `"` + strings.Repeat("#", strings.Count(token, "#"))
			at += max(0, strings.Index(text[at:], closing)+len(closing))
			at = min(at, len(text))
		}
		endsItem := depth == 0 && (token == ";" || token == "}" && !strings.HasPrefix(text[at:], ";"))
		switch {
		case endsItem && isTest:
			tests.WriteString(strings.TrimSpace(text[start:at]) + "\n")
			start, isTest = at, false
		case endsItem:
			code.WriteString(text[start:at])
			start = at
		}
	}
}
