package render

import (
	"fmt"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// failureLines is enough of a failed check's output to hold a test runner's summary.
const failureLines = 8

// Verification prints each check of a tree, with the end of its output if it failed.
func Verification(out *terminal.Printer, indent string, verification *harnessv1.Verification) {
	for _, check := range verification.GetChecks() {
		detail := Duration(check.GetDuration().AsDuration())
		if !check.GetPassed() {
			detail = fmt.Sprintf("exit %d, %s", check.GetExitCode(), detail)
		}
		out.Printf("%s%s %s %s\n", indent, Mark(check.GetPassed()), check.GetCommand(), terminal.Dim.Of("("+detail+")"))
		if !check.GetPassed() {
			out.Block(indent+"  │ ", terminal.Dim.Of(lastLines(check.GetOutput(), failureLines)))
		}
	}
	if suite := verification.GetSuite(); suite != nil {
		detail := fmt.Sprintf("(suite, %d passing)", suite.GetPassing())
		switch {
		case suite.GetPassed() && len(suite.GetAlreadyFailing()) > 0:
			detail = "(suite, no worse than before)"
		case suite.GetPassing() == 1:
			// One also stands for a command that does not name its tests, however many it ran.
			detail = "(suite)"
		}
		out.Printf("%s%s %s %s\n", indent, Mark(suite.GetPassed()), suite.GetCommand(), terminal.Dim.Of(detail))
		listed(out, indent+"  ", terminal.Red.Of("newly failing"), suite.GetNewlyFailing())
		listed(out, indent+"  ", terminal.Red.Of("removed"), suite.GetRemoved())
		listed(out, indent+"  ", terminal.Red.Of("newly skipped"), suite.GetNewlySkipped())
		listed(out, indent+"  ", terminal.Dim.Of("already failing"), suite.GetAlreadyFailing())
		listed(out, indent+"  ", terminal.Dim.Of("flaky"), suite.GetFlaky())
	}
	for _, violation := range verification.GetViolations() {
		out.Printf("%s%s %s\n", indent, Mark(false), violation)
	}
}

// Diffstat prints the changed files, at most limit of them, and the totals.
func Diffstat(out *terminal.Printer, indent string, changes []*harnessv1.FileChange, omitted *harnessv1.ChangeTotals, limit int) {
	var rows [][]terminal.Span
	files, added, removed := len(changes)+int(omitted.GetFiles()), omitted.GetLinesAdded(), omitted.GetLinesRemoved()
	for _, change := range changes {
		added += change.GetLinesAdded()
		removed += change.GetLinesRemoved()
		if len(rows) == limit {
			continue
		}
		plus, minus := fmt.Sprint("+", change.GetLinesAdded()), fmt.Sprint("-", change.GetLinesRemoved())
		if change.GetBinary() {
			plus, minus = "binary", ""
		}
		path := change.GetPath()
		if change.GetOldPath() != "" {
			path = change.GetOldPath() + " => " + path
		}
		rows = append(rows, []terminal.Span{
			terminal.Dim.Of(lowerName(change.GetKind(), "CHANGE_KIND_")), terminal.Plain.Of(path),
			terminal.Green.Of(plus), terminal.Red.Of(minus),
		})
	}
	out.Table(indent, rows)
	if len(rows) < files {
		out.Printf("%s… and %d more\n", indent, files-len(rows))
	}
	out.Printf("%s%s changed, +%d -%d\n", indent, Plural(files, "file"), added, removed)
}

func listed(out *terminal.Printer, indent string, label terminal.Span, items []string) {
	if len(items) > 0 {
		out.Printf("%s%s: %s\n", indent, label, Some(items))
	}
}
