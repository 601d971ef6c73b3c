// Package report has the statistics and the Markdown of a benchmark's output.
package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// Quantile returns the value that has the share q of the values below it.
func Quantile[T ~int64 | ~float64](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[min(int(q*float64(len(values))), len(values)-1)]
}

// Median is the middle value, or the greater of the middle two.
func Median[T ~int64 | ~float64](values []T) T { return Quantile(values, 0.5) }

// Mean is the average.
func Mean(times []time.Duration) time.Duration {
	var sum time.Duration
	for _, t := range times {
		sum += t
	}
	return sum / time.Duration(len(times))
}

// Number writes about three significant digits.
func Number(x float64) string {
	switch {
	case x >= 1000:
		return fmt.Sprintf("%s,%03d", thousands(int64(x+0.5)/1000), int64(x+0.5)%1000)
	case x >= 100:
		return fmt.Sprintf("%.0f", x)
	case x >= 10:
		return fmt.Sprintf("%.1f", x)
	}
	return fmt.Sprintf("%.2f", x)
}

func thousands(n int64) string {
	if n >= 1000 {
		return Number(float64(n))
	}
	return fmt.Sprint(n)
}

// Millis writes a duration in milliseconds, with no unit.
func Millis(d time.Duration) string { return Number(d.Seconds() * 1000) }

// Verdict is a target's last column.
func Verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

// Table is a Markdown table under a heading.
type Table struct {
	Title   string
	Columns []string
	Rows    [][]string
}

// Add appends a row.
func (t *Table) Add(cells ...string) { t.Rows = append(t.Rows, cells) }

// Markdown is the table without its heading.
func (t *Table) Markdown() (text string) {
	for _, row := range slices.Concat([][]string{t.Columns, slices.Repeat([]string{"---"}, len(t.Columns))}, t.Rows) {
		text += "| " + strings.Join(row, " | ") + " |\n"
	}
	return text
}

// Print writes the table, unless it is empty.
func (t *Table) Print(w io.Writer) {
	if len(t.Rows) > 0 {
		_, _ = fmt.Fprintf(w, "### %s\n\n%s\n", t.Title, t.Markdown())
	}
}
