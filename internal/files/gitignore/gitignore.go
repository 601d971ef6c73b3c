// Package gitignore matches paths as git does against .gitignore files. Names are bytes, and case counts.
package gitignore

import (
	"slices"
	"strings"
)

// Rules is the ignore files in force in one folder. Nil has no rules.
type Rules struct {
	outer    *Rules
	depth    int
	patterns []pattern
}

type pattern struct {
	segments                      []string
	negated, folderOnly, anchored bool
}

// With returns r and, taking precedence, the text of the ignore file in folder, which is "" for the root.
func (r *Rules) With(folder string, text []byte) *Rules {
	inner := &Rules{outer: r}
	if folder != "" {
		inner.depth = strings.Count(folder, "/") + 1
	}
	for line := range strings.SplitSeq(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		line = trimSpaces(strings.TrimSuffix(line, "\r"))
		if line == "" || line[0] == '#' {
			continue
		}
		var p pattern
		line, p.negated = strings.CutPrefix(line, "!")
		line, p.folderOnly = strings.CutSuffix(line, "/")
		p.anchored = strings.Contains(line, "/")
		p.segments = splitSegments(strings.TrimPrefix(line, "/"))
		if p.anchored && isGlobstar(p.segments[len(p.segments)-1]) {
			p.segments = append(p.segments, "*") // "a/**" matches what is in a, and not a itself.
		}
		inner.patterns = append(inner.patterns, p)
	}
	return inner
}

// splitSegments cuts at each slash that is not inside a class such as [^/].
func splitSegments(glob string) (segments []string) {
	start := 0
	for i := 0; i < len(glob); {
		if glob[i] == '/' {
			segments, start = append(segments, glob[start:i]), i+1
		}
		if strings.HasPrefix(glob[i:], `\/`) {
			segments, start = append(segments, glob[start:i]), i+2
		}
		i, _ = matchByte(glob, i, 0)
	}
	return append(segments, glob[start:])
}

func trimSpaces(line string) string {
	end := 0
	for i := 0; i < len(line); i++ {
		if line[i] == '\\' && i+1 < len(line) {
			i++
			end = i + 1
		} else if line[i] != ' ' {
			end = i + 1
		}
	}
	return line[:end]
}

// Ignores reports whether path, given from the root and lying under the folder of each file in r, is ignored by a rule
// of its own. Whatever is under an ignored folder is ignored too: that is for the caller, who walks downwards.
func (r *Rules) Ignores(path string, isFolder bool) bool {
	names := strings.Split(path, "/")
	for ; r != nil; r = r.outer {
		if r.depth >= len(names) {
			continue
		}
		for _, p := range slices.Backward(r.patterns) {
			if (isFolder || !p.folderOnly) && p.matches(names[r.depth:]) {
				return !p.negated
			}
		}
	}
	return false
}

func isGlobstar(segment string) bool { return len(segment) >= 2 && strings.Trim(segment, "*") == "" }

func (p pattern) matches(names []string) bool {
	if !p.anchored {
		return matchName(p.segments[0], names[len(names)-1])
	}
	return match(len(p.segments), len(names),
		func(i int) bool { return isGlobstar(p.segments[i]) },
		func(i, n int) (int, bool) { return i + 1, matchName(p.segments[i], names[n]) })
}

func matchName(glob, name string) bool {
	return match(len(glob), len(name),
		func(i int) bool { return glob[i] == '*' },
		func(i, n int) (int, bool) { return matchByte(glob, i, name[n]) })
}

// match runs a pattern of stars and of items that each take one unit of input. It only ever returns to the last star,
// so no pattern takes exponential time.
func match(patternLen, inputLen int, isStar func(i int) bool, item func(i, n int) (next int, ok bool)) bool {
	i, n, star, resume := 0, 0, -1, 0
	for i < patternLen || n < inputLen {
		if i < patternLen && isStar(i) {
			i++
			star, resume = i, n
			continue
		}
		if i < patternLen && n < inputLen {
			if next, ok := item(i, n); ok {
				i, n = next, n+1
				continue
			}
		}
		if star < 0 || resume >= inputLen {
			return false
		}
		resume++
		i, n = star, resume
	}
	return true
}

func matchByte(glob string, i int, c byte) (next int, ok bool) {
	switch glob[i] {
	case '?':
		return i + 1, true
	case '[':
		return matchClass(glob, i+1, c)
	case '\\':
		return i + 2, i+1 < len(glob) && glob[i+1] == c
	}
	return i + 1, glob[i] == c
}

// namedClasses holds each class as pairs of first and last bytes.
var namedClasses = map[string]string{
	"alnum": "09AZaz", "alpha": "AZaz", "blank": "  \t\t", "cntrl": "\x00\x1f\x7f\x7f", "digit": "09", "graph": "!~",
	"lower": "az", "print": " ~", "punct": "!/:@[`{~", "space": "\t\n\r\r  ", "upper": "AZ", "xdigit": "09AFaf",
}

func matchClass(glob string, i int, c byte) (next int, ok bool) {
	negated := i < len(glob) && (glob[i] == '!' || glob[i] == '^')
	if negated {
		i++
	}
	literal := func() byte {
		if glob[i] == '\\' && i+1 < len(glob) {
			i++
		}
		i++
		return glob[i-1]
	}
	for first := i; i < len(glob); {
		if glob[i] == ']' && i > first {
			return i + 1, ok != negated
		}
		if rest, named := strings.CutPrefix(glob[i:], "[:"); named {
			if name, _, closed := strings.Cut(rest, ":]"); closed && namedClasses[name] != "" {
				for ranges := namedClasses[name]; ranges != ""; ranges = ranges[2:] {
					ok = ok || ranges[0] <= c && c <= ranges[1]
				}
				i += len("[::]") + len(name)
				continue
			}
		}
		low := literal()
		ok = ok || c == low
		if i+1 < len(glob) && glob[i] == '-' && glob[i+1] != ']' {
			i++
			high := literal()
			ok = ok || low <= c && c <= high
		}
	}
	return i, false
}
