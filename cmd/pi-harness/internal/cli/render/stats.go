package render

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/insight"
)

// fewTasks is the number below which a P95 is only the largest value.
const fewTasks = 20

// TaskStats prints the distributions of past tasks, each beside the limit that it suggests.
func TaskStats(out *terminal.Printer, stats insight.TaskStats) {
	Field(out, "Tasks", strings.TrimSuffix(fmt.Sprint(stats.Tasks, ": ", counts(stats.States)), ": "))
	Field(out, "Failures", counts(stats.Failures))
	if stats.Tokens.Count == 0 {
		out.Printf("No task has succeeded yet, so there are no limits to suggest.\n")
		return
	}
	section(out, "Tasks that succeeded")
	rows := [][]terminal.Span{terminal.Row(terminal.Dim, "", "P50", "P95", "P99", "MAX", "SUGGESTED LIMIT")}
	add := func(key string, d insight.Distribution, show func(float64) string, limit string) {
		if d.Max > 0 {
			rows = append(rows, terminal.Row(terminal.Plain, key, show(d.P50), show(d.P95), show(d.P99), show(d.Max), key+": "+limit))
		}
	}
	count := func(n float64) string { return Count(int64(n)) }
	whole := func(d insight.Distribution) string { return fmt.Sprint(int64(math.Ceil(d.Limit()))) }
	add("tokens", stats.Tokens, count, whole(stats.Tokens))
	add("cost_usd", stats.CostUSD, Dollars, fmt.Sprintf("%.2f", math.Ceil(stats.CostUSD.Limit()*100)/100))
	add("duration", stats.Seconds, seconds, fmt.Sprintf("%.0fm", math.Ceil(stats.Seconds.Limit()/60)))
	add("steps", stats.Steps, count, whole(stats.Steps))
	add("calls_per_tool", stats.CallsPerTool, count, whole(stats.CallsPerTool))
	out.Table("  ", rows)
	out.Printf("  %s\n", terminal.Dim.Of("A suggestion is twice the P95 or 1.5 times the P99, whichever is more. It goes under `limits:` in harness.yaml."))
	if stats.Tokens.Count < fewTasks {
		out.Printf("  %s\n", terminal.Yellow.Of("These rest on only "+Plural(stats.Tokens.Count, "task")+"."))
	}
}

// ToolStats prints each tool's success rate and latency.
func ToolStats(out *terminal.Printer, tools []*insight.ToolStats, tasks int) {
	if len(tools) == 0 {
		return
	}
	section(out, "Tools, in the newest "+Plural(tasks, "task"))
	rows := [][]terminal.Span{terminal.Row(terminal.Dim, "TOOL", "CALLS", "SUCCESS", "FAILED", "DENIED", "P50", "P95", "MAX")}
	for _, tool := range tools {
		rows = append(rows, terminal.Row(terminal.Plain, tool.Tool, fmt.Sprint(tool.Calls), share(tool.SuccessRate, 1),
			fmt.Sprint(tool.Failed), fmt.Sprint(tool.Denied), seconds(tool.Seconds.P50), seconds(tool.Seconds.P95), seconds(tool.Seconds.Max)))
	}
	out.Table("  ", rows)
}

func seconds(n float64) string { return Duration(time.Duration(n * float64(time.Second))) }

func counts(byName map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		parts = append(parts, fmt.Sprint(byName[name], " ", name))
	}
	return strings.Join(parts, ", ")
}

// SLA prints how tasks compare with the target, if there is one.
func SLA(out *terminal.Printer, sla *insight.SLA) {
	if sla != nil {
		out.Printf("%s %s %s: %d of %s succeeded in time (%s)\n", terminal.Bold.Of(terminal.Pad("SLA", 10)), Mark(sla.Met),
			sla.Target, sla.InTime, Plural(sla.Tasks, "task"), share(float64(sla.InTime), float64(sla.Tasks)))
	}
}
