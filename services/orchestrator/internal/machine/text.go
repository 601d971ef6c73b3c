package machine

import (
	"fmt"
	"strings"

	"github.com/piharness/pi-harness/internal/core/history"
	"github.com/piharness/pi-harness/internal/core/shorten"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Clip shortens text in the way that a conversation does.
func Clip(text string, limit int) string { return history.Clip(text, limit) }

// Title returns the start of text's first line.
func Title(text string) string {
	const most = 100
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return shorten.Characters(line, most)
}

// FailedChecks tells an agent which commands failed and what they printed.
func FailedChecks(checks []*harnessv1.CheckResult) string {
	var text strings.Builder
	for _, check := range checks {
		if !check.GetPassed() {
			fmt.Fprintf(&text, "\n$ %s\n%s\n(exit status %d)\n", check.GetCommand(), strings.TrimRight(check.GetOutput(), "\n"), check.GetExitCode())
		}
	}
	return text.String()
}
