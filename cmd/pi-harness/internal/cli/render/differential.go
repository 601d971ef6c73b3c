package render

import (
	"fmt"
	"strings"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/differential"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
)

// Differential prints what a differential check tried, and its evidence.
func Differential(out *terminal.Printer, report *differential.Report) {
	if report.Identical {
		out.Printf("The two versions have the same files.\n")
		return
	}
	if len(report.Targets) > 0 {
		out.Printf("\n")
		out.Table("", targetRows(report.Targets))
	}
	if report.MoreTargets > 0 {
		out.Printf("Not examined: %s on the changed call paths\n", Plural(report.MoreTargets, "more function"))
	}
	if len(report.Unexamined) > 0 {
		out.Printf("Changed, and neither Go nor Python: %s\n", Some(report.Unexamined))
	}
	for _, target := range report.Targets {
		if target.Problem != "" && target.Tests[differential.Agrees]+target.Tests[differential.Differs] == 0 {
			out.Printf("\nNo test of %s worked. The last problem:\n", target.Name)
			out.Block("    ", terminal.Dim.Of(strings.TrimSpace(target.Problem)))
		}
	}
	for _, finding := range report.Findings {
		out.Printf("\n%s %s in %s\nInput: %s\n\n", terminal.Red.Of("Suspicious:"), finding.Target, finding.Path, terminal.Bold.Of(finding.Input))
		out.Block("    ", terminal.Plain.Of(strings.TrimSpace(finding.Test)))
		out.Printf("\nIn %d runs on each version it failed on %s, and only there:\n", differential.StableRuns, finding.Fails)
		out.Block("    ", terminal.Dim.Of(strings.TrimSpace(finding.Output)))
	}
	if len(report.Findings) == 0 && report.Compared() {
		out.Printf("\nNo difference was found. That does not prove the versions equivalent.\n")
	}
	Field(out, "Model", report.Model)
	if report.Task != nil {
		Field(out, "Spent", Spending(report.Task.GetUsage()))
	}
}

func targetRows(targets []differential.Target) [][]terminal.Span {
	rows := [][]terminal.Span{terminal.Row(terminal.Dim, "target", "differ", "agree", "unstable", "off target", "broken", "file")}
	for _, target := range targets {
		cells := []string{target.Name}
		for _, disposition := range []differential.Disposition{differential.Differs, differential.Agrees, differential.Unstable, differential.OffTarget, differential.Broken} {
			cells = append(cells, fmt.Sprint(target.Tests[disposition]))
		}
		rows = append(rows, terminal.Row(terminal.Plain, append(cells, target.Path)...))
	}
	return rows
}
