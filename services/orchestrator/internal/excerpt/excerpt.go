// Package excerpt works out from a session's events which lines of which files its agent looked at.
package excerpt

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/segmentio/encoding/json"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Ranges with no more than this many lines between them are read as one.
const joinedGap = 5

// Range is the lines from First to Last, both included and counted from 1.
type Range struct{ First, Last int }

// Count is the number of lines.
func (r Range) Count() int { return r.Last - r.First + 1 }

// Seen collects ranges by file. Its zero value is empty.
type Seen struct {
	byPath map[string][]Range
}

var (
	// grepContext is a line that grep shows around a match. A match alone is too little to edit by.
	grepContext = regexp.MustCompile(`(?m)^(\S[^\n]*?)-(\d+)- `)
	// sedRange is how models read a part of a file in a shell.
	sedRange = regexp.MustCompile(`\bsed -n ['"]?(\d+),(\d+)p['"]? ['"]?([^\s'";|&]+)`)
)

// Add takes in a session's next event.
func (s *Seen) Add(event *harnessv1.Event) {
	for _, use := range event.GetModelReply().GetMessage().GetToolUses() {
		s.addCall(use)
	}
	if result := event.GetToolResult(); result.GetTool() == "grep" {
		for _, match := range grepContext.FindAllStringSubmatch(result.GetOutput(), -1) {
			s.add(match[1], Range{number(match[2]), number(match[2])})
		}
	}
}

func (s *Seen) addCall(use *harnessv1.ToolUse) {
	var arguments struct {
		Path, Command string
		FilePath      string `json:"file_path"`
		Offset, Limit any
	}
	if json.Unmarshal([]byte(use.GetArguments()), &arguments) != nil {
		return
	}
	first, limit := max(1, number(arguments.Offset)), number(arguments.Limit)
	switch {
	case use.GetName() == "read" && limit > 0:
		s.add(cmp.Or(arguments.Path, arguments.FilePath), Range{first, first + limit - 1})
	case use.GetName() == "read" && first > 1:
		const linesOfOneRead = 2000
		s.add(cmp.Or(arguments.Path, arguments.FilePath), Range{first, first + linesOfOneRead - 1})
	case use.GetName() == "bash":
		for _, match := range sedRange.FindAllStringSubmatch(arguments.Command, -1) {
			s.add(match[3], Range{number(match[1]), number(match[2])})
		}
	}
}

// number reads a line number as models send it, with or without quotes. It is 0 for anything else.
func number(value any) int {
	if float, isNumber := value.(float64); isNumber {
		value = strconv.FormatFloat(float, 'f', 0, 64)
	}
	text, _ := value.(string)
	parsed, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0
	}
	return int(parsed)
}

func (s *Seen) add(name string, lines Range) {
	if lines.First < 1 || lines.Count() < 1 {
		return
	}
	if s.byPath == nil {
		s.byPath = map[string][]Range{}
	}
	name = path.Clean(name)
	s.byPath[name] = append(s.byPath[name], lines)
}

// Ranges returns the longest of a file's ranges, up to most of them, in the file's order. Those that overlap are joined.
func (s *Seen) Ranges(file string, most int) []Range {
	file = path.Clean(file)
	var all []Range
	for name, ranges := range s.byPath {
		// Agents also name a file by its absolute path in the sandbox.
		if name == file || path.IsAbs(name) && strings.HasSuffix(name, "/"+file) {
			all = append(all, ranges...)
		}
	}
	byStart := func(a, b Range) int { return cmp.Compare(a.First, b.First) }
	slices.SortFunc(all, byStart)
	var joined []Range
	for _, lines := range all {
		if last := len(joined) - 1; last >= 0 && lines.First <= joined[last].Last+joinedGap+1 {
			joined[last].Last = max(joined[last].Last, lines.Last)
		} else {
			joined = append(joined, lines)
		}
	}
	slices.SortStableFunc(joined, func(a, b Range) int { return cmp.Compare(b.Count(), a.Count()) })
	joined = joined[:min(len(joined), most)]
	slices.SortFunc(joined, byStart)
	return joined
}
