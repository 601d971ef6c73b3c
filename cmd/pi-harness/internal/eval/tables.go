package eval

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/eval/stats"
)

// The terminal and the page show these same tables. The first row of each is its heading.

// VariantTable has a row for each variant.
func (r *Report) VariantTable() [][]string {
	rows := [][]string{{"variant", "solved", "success (95% interval)", "cost a run", "tokens", "time", "interventions", "model"}}
	for _, v := range r.Variants {
		cost := "unpriced"
		if v.CostUSD != nil {
			cost = fmt.Sprintf("$%.4f", *v.CostUSD)
		}
		if v.Estimated {
			cost += " (estimated)"
		}
		rows = append(rows, []string{
			v.Name, fmt.Sprintf("%d/%d", v.Solved, v.Runs), interval("%.0f%%", 100, v.SuccessRate), cost,
			fmt.Sprintf("%.0f", v.Tokens), fmt.Sprintf("%.1fs", v.Seconds), fmt.Sprint(v.Interventions), cmp.Or(strings.Join(v.Models, ", "), "none"),
		})
	}
	return rows
}

// FailureTable has a row for each kind of failure that occurred.
func (r *Report) FailureTable() [][]string {
	heading, kinds := []string{"failure"}, map[string]int{}
	for _, v := range r.Variants {
		heading = append(heading, v.Name)
		maps.Copy(kinds, v.Failures)
	}
	rows := [][]string{heading}
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		row := []string{kind}
		for _, v := range r.Variants {
			row = append(row, fmt.Sprint(v.Failures[kind]))
		}
		rows = append(rows, row)
	}
	return rows
}

// Table has a row for each measure that could be compared.
func (c Comparison) Table() [][]string {
	rows := [][]string{
		{c.Variant + " against " + c.Baseline, "difference (95% interval)"},
		{"success, in points", interval("%+.0f", 100, c.SuccessRate)},
		{"tasks better, worse", fmt.Sprintf("%d, %d (p = %.3g)", c.Better, c.Worse, c.PValue)},
	}
	for _, measure := range []struct {
		name, format string
		difference   *stats.Interval
	}{{"dollars a run", "%+.4f", c.CostUSD}, {"tokens a run", "%+.0f", c.Tokens}, {"seconds a run", "%+.1f", c.Seconds}} {
		if measure.difference != nil {
			rows = append(rows, []string{measure.name, interval(measure.format, 1, *measure.difference)})
		}
	}
	return rows
}

func interval(format string, scale float64, i stats.Interval) string {
	return fmt.Sprintf(format+" ("+format+" to "+format+")", scale*i.Estimate, scale*i.Low, scale*i.High)
}
