package render

import (
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/eval"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
)

// Evaluation prints an evaluation's figures and what follows from them.
func Evaluation(out *terminal.Printer, report *eval.Report) {
	table := func(cells [][]string) {
		rows := [][]terminal.Span{terminal.Row(terminal.Dim, cells[0]...)}
		for _, row := range cells[1:] {
			rows = append(rows, terminal.Row(terminal.Plain, row...))
		}
		out.Printf("\n")
		out.Table("", rows)
	}
	out.Printf("\n%s: %s, %s\n", terminal.Bold.Of(report.Suite), Plural(len(report.Tasks), "task"), Plural(report.Repeats, "repeat"))
	table(report.VariantTable())
	if failures := report.FailureTable(); len(failures) > 1 {
		table(failures)
	}
	for _, comparison := range report.Comparisons {
		table(comparison.Table())
		out.Block("", terminal.Bold.Of(comparison.Conclusion))
	}
}
