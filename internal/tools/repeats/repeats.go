// Package repeats shortens the output of a failed command, which often prints one traceback or warning many times.
package repeats

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// A repeat is found by this many lines that match earlier ones.
	keyLines = 3
	// A shorter repeat is kept, since it reads better than the note that would replace it.
	leastBytes = 200
)

// Strip replaces each run of lines that the text has already shown with its first line and a note.
// It copies no text into a note and leaves the first line of a private key in place, so secrets can be masked afterwards.
func Strip(text string) string {
	lines := slices.Collect(strings.Lines(text))
	shownAt := map[[keyLines]string]int{}
	var kept strings.Builder
	for i := 0; i < len(lines); i++ {
		kept.WriteString(lines[i])
		if i+keyLines > len(lines) {
			continue
		}
		key := [keyLines]string(lines[i:])
		earlier, shown := shownAt[key]
		if !shown {
			shownAt[key] = i
			continue
		}
		count, size := sharedStart(lines[earlier+1:], lines[i+1:])
		if size < leastBytes {
			shownAt[key] = i
			continue
		}
		fmt.Fprintf(&kept, "[%d more lines, the same as above.]\n", count)
		i += count
	}
	return kept.String()
}

// sharedStart measures the lines at the start of later that match those of earlier. The two may overlap.
func sharedStart(earlier, later []string) (count, size int) {
	for count < len(later) && later[count] == earlier[count] && !strings.Contains(later[count], "PRIVATE KEY") {
		size += len(later[count])
		count++
	}
	return count, size
}
