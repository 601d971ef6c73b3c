package tools

import (
	"fmt"
	"strings"

	"github.com/piharness/pi-harness/internal/tools/tool"
)

// missingText is the error of an edit whose oldText is nowhere in the file.
type missingText struct {
	edit
	index int
}

func (m *missingText) Error() string {
	return fmt.Sprintf("edits[%d].oldText is not in the file", m.index)
}

// explainMiss says where the file comes closest to an edit's oldText, which usually spares the model another read.
func explainMiss(file string, e edit) string {
	const longestQuote, mostCompared = 300, 30
	file = newView(file, false).text
	lines, wanted := strings.Split(file, "\n"), strings.Split(strings.Trim(e.old, "\n"), "\n")
	wanted = wanted[:min(len(wanted), mostCompared)]
	have, want := collapseSpace(lines), collapseSpace(wanted)
	best, bestScore := 0, 0
	for start := range have {
		score := 0
		for i, line := range want[:min(len(want), len(have)-start)] {
			shared := commonPrefix(line, have[start+i])
			score += shared + commonSuffix(line[shared:], have[start+i][shared:])
		}
		if score > bestScore {
			best, bestScore = start, score
		}
	}
	if len(strings.TrimSpace(e.new)) > 10 && !strings.Contains(e.old, e.new) && strings.Count(file, e.new) == 1 {
		return fmt.Sprintf("its newText is, at line %d, so the edit may have been made already", 1+strings.Count(file[:strings.Index(file, e.new)], "\n"))
	}
	for i := 0; 2*bestScore > len(strings.Join(want, "")) && i < len(wanted) && best+i < len(lines); i++ {
		line := lines[best+i]
		// The first and the last line may be quoted in part.
		if line == wanted[i] || i == 0 && len(wanted) > 1 && strings.HasSuffix(line, wanted[i]) {
			continue
		}
		if strings.Contains(line, tool.Mask) {
			break
		}
		return fmt.Sprintf("the closest text starts at line %d, and differs at line %d, which is %q", best+1, best+i+1, tool.Head(line, longestQuote))
	}
	if strings.Contains(e.old, tool.Mask) {
		return tool.Mask + " is a mask, so match only the text around it"
	}
	return "read it again, and copy the text with its indentation"
}

func collapseSpace(lines []string) []string {
	squeezed := make([]string, len(lines))
	for i, line := range lines {
		squeezed[i] = strings.Join(strings.Fields(line), "")
	}
	return squeezed
}
