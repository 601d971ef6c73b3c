package tools

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// elision matches a comment such as "// ... existing code ..." or "# rest of the file unchanged".
var elision = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^(//|#|--|\{?/\*|<!--)\s*(` +
		`(\.\.\.|…)\s*\(?(the )?(rest of|existing|remaining|previous|other|unchanged)\b|` +
		`\(?(the )?rest of (the )?\w+ (is |are |remains? |stays? )?(unchanged|the same)\b)`)
})

// checkNothingElided refuses a change that shortens a file and adds a comment in place of what it dropped.
// A model that writes one believes that the old text stays.
func checkNothingElided(before, after string) error {
	if len(after) >= len(before) {
		return nil
	}
	for line := range strings.Lines(after) {
		line = strings.TrimSpace(line)
		if line != "" && strings.IndexByte("/#-{<", line[0]) >= 0 && elision().MatchString(line) && !strings.Contains(before, line) {
			return fmt.Errorf("%.80q would replace the text that it stands for; write that text out, or edit only what changes", line)
		}
	}
	return nil
}
