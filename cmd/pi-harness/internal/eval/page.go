package eval

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/eval/stats"
)

//go:embed page.html
var pageTemplate string

// plot has rows on one horizontal axis. Positions are percentages of that axis.
type plot struct {
	Title, Caption string
	Ticks          []mark
	Rows           []plotRow
}

type plotRow struct {
	Label string
	// Low and High are the ends of a bar, if they differ.
	Low, High float64
	Dots      []mark
}

type mark struct {
	At           float64
	Label, Class string
}

// WriteHTML writes a page that needs no other file and runs no script.
func (r *Report) WriteHTML(out io.Writer) error {
	page, err := template.New("page").Funcs(template.FuncMap{
		"percent": func(at float64) string { return fmt.Sprintf("%.2f%%", at) },
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	byTask := map[string]map[string][]*Run{}
	for _, run := range r.Runs {
		if byTask[run.Task] == nil {
			byTask[run.Task] = map[string][]*Run{}
		}
		byTask[run.Task][run.Variant] = append(byTask[run.Task][run.Variant], run)
	}
	return page.Execute(out, struct {
		*Report
		Plots  []plot
		ByTask map[string]map[string][]*Run
	}{r, r.plots(), byTask})
}

func (r *Report) plots() []plot {
	rates := plot{Title: "Success rate", Caption: "Each bar is a 95% interval.", Ticks: ticks(0, 100, "%.0f%%")}
	priced := true
	for _, v := range r.Variants {
		rates.Rows = append(rates.Rows, intervalRow(v.Name, v.SuccessRate, 0))
		priced = priced && v.CostUSD != nil
	}
	plots := []plot{rates}
	if len(r.Comparisons) > 0 {
		paired := plot{
			Title: "Paired difference from " + r.Variants[0].Name, Ticks: ticks(-100, 100, "%+.0f"),
			Caption: "In points of success rate. A bar that crosses zero leaves the better variant open.",
		}
		paired.Ticks[2] = mark{At: 50, Label: "0", Class: "zero"}
		for _, c := range r.Comparisons {
			paired.Rows = append(paired.Rows, intervalRow(c.Variant, c.SuccessRate, -1))
		}
		plots = append(plots, paired)
	}
	spending := r.runPlot("Tokens of each run", "%.0f", func(run *Run) float64 { return float64(run.Tokens) })
	if priced {
		spending = r.runPlot("Cost of each run", "$%.3g", func(run *Run) float64 { return *run.CostUSD })
	}
	return append(plots, spending, r.runPlot("Time of each run", "%gs", func(run *Run) float64 { return run.Seconds }))
}

// intervalRow places an interval on an axis from low to 1.
func intervalRow(label string, i stats.Interval, low float64) plotRow {
	at := func(value float64) float64 { return 100 * (value - low) / (1 - low) }
	return plotRow{Label: label, Low: at(i.Low), High: at(i.High), Dots: []mark{{at(i.Estimate), interval("%.0f", 100, i), "estimate"}}}
}

func (r *Report) runPlot(title, format string, measure func(*Run) float64) plot {
	var largest float64
	for _, run := range r.Runs {
		largest = max(largest, measure(run))
	}
	end := roundAxis(largest)
	p := plot{Title: title, Caption: "A filled dot is a solved run, and a ring one that was not.", Ticks: ticks(0, end, format)}
	for _, v := range r.Variants {
		row := plotRow{Label: v.Name}
		for _, run := range r.Runs {
			if run.Variant == v.Name {
				row.Dots = append(row.Dots, mark{100 * measure(run) / end, run.Task, map[bool]string{true: "solved", false: "unsolved"}[run.Solved]})
			}
		}
		p.Rows = append(p.Rows, row)
	}
	return p
}

// roundAxis is the first of 1, 2, 4, 8, 10, 20… times a power of ten that holds largest.
func roundAxis(largest float64) float64 {
	if largest <= 0 {
		return 4
	}
	unit := math.Pow(10, math.Floor(math.Log10(largest)))
	return unit * min(10, math.Pow(2, math.Ceil(math.Log2(largest/unit))))
}

func ticks(low, high float64, format string) []mark {
	marks := make([]mark, 5)
	for i := range marks {
		marks[i] = mark{At: 25 * float64(i), Label: fmt.Sprintf(format, float32(low+(high-low)*float64(i)/4))}
	}
	return marks
}
