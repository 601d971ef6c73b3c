package render

import (
	"fmt"
	"io"
	"strings"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Markdown writes a summary of a task, fit for a pull request. What users and models wrote stands in code
// fences, where it cannot become a link, an image, a mention or HTML.
func Markdown(out io.Writer, task *harnessv1.Task) error {
	var report strings.Builder
	Report(terminal.NewPrinter(&report), task)
	text := fmt.Sprintf("## Pi-Harness task: %s\n\n", strings.ToLower(State(task.GetState()).Text))
	if task.GetResult() != nil {
		text += fenced(insight.Verdict(task)) + "\n"
	}
	text += "### Goal\n\n" + fenced(task.GetGoal())
	if failure := task.GetFailure(); failure != nil {
		text += "\n### Failure\n\n" + fenced(failure.GetReason()+": "+failure.GetMessage())
	}
	_, err := io.WriteString(out, text+"\n### Report\n\n"+fenced(report.String()))
	return err
}

func fenced(text string) string {
	longest, run := 2, 0
	for _, char := range text {
		run++
		if char != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	fence := strings.Repeat("`", longest+1)
	return fence + "text\n" + strings.TrimRight(terminal.Block(text), "\n") + "\n" + fence + "\n"
}
