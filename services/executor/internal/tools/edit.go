package tools

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

type edit struct{ old, new string }

// splice replaces the file's bytes from start to end.
type splice struct {
	edit       int
	start, end int
	text       string
	// The whole match, context included.
	matchStart, matchEnd int
}

// applyEdits matches in a simplified view of the file and splices into the file itself, so nothing outside a
// change is ever rewritten. It also returns how many places it changed. everywhere marks, by index, the edits that
// replace every match.
func applyEdits(file string, edits []edit, everywhere map[int]bool) (string, int, error) {
	if len(edits) == 0 {
		return "", 0, errors.New("edits is empty")
	}
	exact := newView(file, false)
	loose := sync.OnceValue(func() *view { return newView(file, true) })
	var splices []splice
	for i, e := range edits {
		e = edit{old: newView(e.old, false).text, new: newView(e.new, false).text}
		if e.old == "" {
			return "", 0, fmt.Errorf("edits[%d].oldText is empty", i)
		}
		in := exact
		found := in.find(e.old, everywhere[i])
		if len(found) == 0 {
			in = loose()
			found = in.find(in.simplify(e.old), everywhere[i])
		}
		switch {
		case len(found) == 0:
			return "", 0, &missingText{e, i}
		case len(found) > 1 && !everywhere[i]:
			return "", 0, fmt.Errorf("edits[%d].oldText occurs more than once, at lines %d and %d; include more of what is around it",
				i, in.line(found[0]), in.line(found[1]))
		}
		for _, at := range found {
			s := in.splice(file, at, e)
			s.edit = i
			splices = append(splices, s)
		}
	}
	slices.SortFunc(splices, func(a, b splice) int { return cmp.Compare(a.matchStart, b.matchStart) })
	var after strings.Builder
	done := 0
	for i, s := range splices {
		if i > 0 && s.matchStart < splices[i-1].matchEnd {
			return "", 0, fmt.Errorf("edits[%d] and edits[%d] overlap; make them one edit", splices[i-1].edit, s.edit)
		}
		after.WriteString(file[done:s.start])
		after.WriteString(s.text)
		done = s.end
	}
	after.WriteString(file[done:])
	if after.String() == file {
		return "", 0, errors.New("the edits change nothing")
	}
	return after.String(), len(splices), nil
}

// splice turns a match into the smallest replacement: what old and new share at either end stays as the file has it.
func (v *view) splice(file string, at int, e edit) splice {
	old := v.simplify(e.old)
	from, to := at, at+len(old)
	s := splice{matchStart: v.startOf(from), matchEnd: v.endOf(to - 1)}

	n := commonPrefix(e.old, e.new)
	if kept := v.simplify(e.old[:n]); strings.HasPrefix(old, kept) && v.isBoundary(from+len(kept)) {
		from, old, e = from+len(kept), old[len(kept):], edit{e.old[n:], e.new[n:]}
	}
	n = commonSuffix(e.old, e.new)
	if kept := v.simplify(e.old[len(e.old)-n:]); strings.HasSuffix(old, kept) && v.isBoundary(to-len(kept)) {
		to, e.new = to-len(kept), e.new[:len(e.new)-n]
	}
	switch {
	case from < to:
		s.start, s.end = v.startOf(from), v.endOf(to-1)
	case from > at:
		s.start, s.end = v.endOf(from-1), v.endOf(from-1)
	default:
		s.start, s.end = s.matchStart, s.matchStart
	}
	s.text = e.new
	if strings.Contains(e.new, "\n") {
		s.text = strings.ReplaceAll(e.new, "\n", lineEnding(file, s.start))
	}
	return s
}

func commonPrefix(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	for n > 0 && n < len(a) && !utf8.RuneStart(a[n]) {
		n--
	}
	return n
}

func commonSuffix(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	for n > 0 && !utf8.RuneStart(a[len(a)-n]) {
		n--
	}
	return n
}

// lineEnding returns the ending of the line at an offset, or for a last line with none, that of the line before.
func lineEnding(file string, offset int) string {
	i := strings.IndexAny(file[offset:], "\r\n")
	if i >= 0 {
		i += offset
	} else {
		i = strings.LastIndexAny(file, "\r\n")
		if i < 0 {
			return "\n"
		}
		if strings.HasSuffix(file[:i+1], "\r\n") {
			i--
		}
	}
	if strings.HasPrefix(file[i:], "\r\n") {
		return "\r\n"
	}
	return file[i : i+1]
}
