package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Attempts compares a task's attempts, if it has several.
func Attempts(out *terminal.Printer, task *harnessv1.Task) {
	if len(task.GetAttempts()) == 0 {
		return
	}
	section(out, "Attempts")
	rows := [][]terminal.Span{terminal.Row(terminal.Dim, "#", "AGENT", "MODEL", "STATE", "VERIFIED", "TESTS", "OTHERS' TESTS", "SIZE", "COST", "TIME")}
	for _, a := range task.GetAttempts() {
		style, verified, tests, size := terminal.Plain, "-", "-", "-"
		if a.GetState() == harnessv1.AttemptState_ATTEMPT_STATE_WON {
			style = terminal.Green
		}
		if a.GetSize() != nil {
			verified, tests = map[bool]string{true: "yes", false: "no"}[a.GetVerified()], fmt.Sprint(a.GetTestsPassing())
			size = fmt.Sprintf("+%d -%d", a.GetSize().GetLinesAdded(), a.GetSize().GetLinesRemoved())
		}
		rows = append(rows, terminal.Row(style, fmt.Sprint(a.GetNumber()), a.GetCoder().GetAgent(), a.GetCoder().GetModel(),
			lowerName(a.GetState(), "ATTEMPT_STATE_"), verified, tests, crossTests(a), size, Cost(a.GetUsage()), seconds(a.GetSeconds())))
	}
	out.Table("  ", rows)
	for _, a := range task.GetAttempts() {
		if a.GetReason() != "" {
			out.Block("  ", terminal.Plain.Of(fmt.Sprintf("%d: %s", a.GetNumber(), a.GetReason())))
		}
	}
	out.Printf("  %s\n", terminal.Dim.Of("`pi-harness fetch "+task.GetId()+" --attempt N` takes any of them."))
}

func crossTests(attempt *harnessv1.Attempt) string {
	var failed int32
	for _, cross := range attempt.GetCrossTests() {
		failed += cross.GetFailed()
	}
	var parts []string
	if failed > 0 {
		parts = append(parts, fmt.Sprint(failed, " failed"))
	}
	if slices.ContainsFunc(attempt.GetCrossTests(), (*harnessv1.CrossTest).GetNotLoaded) {
		parts = append(parts, "some not run")
	}
	if len(attempt.GetCrossTests()) == 0 {
		return "-"
	}
	return cmp.Or(strings.Join(parts, ", "), "pass")
}

func describeComparison(comparison *harnessv1.AttemptsCompare) string {
	text := fmt.Sprintf("ran the tests of %s on each other", Plural(len(comparison.GetCandidates()), "attempt"))
	for _, cross := range comparison.GetCrossTests() {
		if cross.GetFailed() > 0 {
			text += fmt.Sprintf("; %d fails %s of %d", cross.GetCodeOf(), Plural(cross.GetFailed(), "test"), cross.GetTestsOf())
		}
	}
	return text
}

func describeChoice(choice *harnessv1.AttemptsChoose) string {
	return fmt.Sprintf("attempt %d wins. %s", choice.GetWinner(), choice.GetReasons()[choice.GetWinner()])
}

// CoderStats prints what a verified result has cost with each agent and model.
func CoderStats(out *terminal.Printer, coders []*insight.CoderStats) {
	if len(coders) == 0 {
		return
	}
	section(out, "Coders")
	rows := [][]terminal.Span{terminal.Row(terminal.Dim, "AGENT", "MODEL", "RUNS", "VERIFIED", "COST", "PER VERIFIED RESULT")}
	for _, coder := range coders {
		each := "-"
		if coder.CostPerVerified != nil {
			each = Dollars(*coder.CostPerVerified)
		}
		cost := Cost(&harnessv1.Usage{CostUsd: coder.CostUSD, Unpriced: coder.Unpriced})
		rows = append(rows, terminal.Row(terminal.Plain, coder.Agent, coder.Model, fmt.Sprint(coder.Runs), fmt.Sprint(coder.Verified), cost, each))
	}
	out.Table("  ", rows)
}
