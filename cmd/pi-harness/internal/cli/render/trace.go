package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// topRows is how many of the slowest or dearest things a view lists.
const topRows = 10

// Decisions prints, for each step, what the agent was told, what it said and what it did.
func Decisions(out *terminal.Printer, trace *insight.Trace) {
	room := max(out.Width()-10, 30)
	line := func(label string, style terminal.Style, text string) {
		if brief := terminal.Brief(text, room); brief != "" {
			out.Printf("  %s %s\n", terminal.Dim.Of(terminal.Pad(label, 6)), style.Of(brief))
		}
	}
	for _, step := range trace.Steps {
		stepHeading(out, trace, step)
		for _, text := range step.Told {
			line("told", terminal.Plain, text)
		}
		for _, note := range step.Notes {
			line("note", terminal.Yellow, note)
		}
		line("mused", terminal.Dim, step.Reasoning)
		line("said", terminal.Plain, step.Words)
		for _, call := range step.Calls {
			line("did", terminal.Bold, call.Tool+" "+insight.Subject(call.Arguments))
			line("saw", terminal.Dim, hashes(call.FilesRead))
			line("wrote", terminal.Green, Some(call.FilesChanged))
			if call.Outcome != insight.OK {
				line("got", terminal.Red, call.Outcome+": "+lastLines(call.Output, 2))
			}
		}
		for _, setback := range step.Setbacks {
			line("then", terminal.Red, setback)
		}
	}
}

// Step prints the whole of one step.
func Step(out *terminal.Printer, trace *insight.Trace, step *insight.Step) {
	stepHeading(out, trace, step)
	session := trace.Session(step.Session)
	Field(out, "Model", session.Model+", "+Duration(step.ModelTime)+", "+Spending(step.Usage))
	Field(out, "Lock files", hashes(session.LockFiles))
	textSection(out, "Told", terminal.Plain, strings.Join(step.Told, "\n\n"))
	textSection(out, "Notes", terminal.Yellow, strings.Join(step.Notes, "\n"))
	textSection(out, "Reasoning", terminal.Dim, step.Reasoning)
	textSection(out, "Said", terminal.Plain, step.Words)
	for _, call := range step.Calls {
		section(out, fmt.Sprintf("%s (%s)", call.Tool, strings.TrimSuffix(call.Outcome+", "+took(call), ", ")))
		out.Block("  ", terminal.Cyan.Of(call.Arguments))
		out.Block("  │ ", terminal.Plain.Of(call.Output))
		listed(out, "  ", terminal.Green.Of("changed"), call.FilesChanged)
	}
	textSection(out, "Not accepted", terminal.Red, strings.Join(step.Setbacks, "\n\n"))
}

func stepHeading(out *terminal.Printer, trace *insight.Trace, step *insight.Step) {
	when := "at " + Duration(step.Start.Sub(trace.Start))
	if step.Inherited {
		when = "before the fork"
	}
	out.Printf("%s %s %s\n", terminal.Bold.Of(fmt.Sprintf("step %-3d", step.Number)), speaker(step.Session),
		terminal.Dim.Of(fmt.Sprintf("%s, took %s, files %.12s", when,
			Duration(step.End.Sub(step.Start)), cmp.Or(step.Snapshot, "none"))))
}

func hashes(byPath map[string]string) string {
	var files []string
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		files = append(files, fmt.Sprintf("%s@%.8s", path, byPath[path]))
	}
	return Some(files)
}

// Each activity has a glyph of its own, so that the chart reads without colour.
var activityGlyphs = map[insight.Activity]terminal.Span{
	insight.Model:      terminal.Blue.Of("█"),
	insight.Compaction: terminal.Cyan.Of("▄"),
	insight.Tools:      terminal.Green.Of("▒"),
	insight.Checks:     terminal.Magenta.Of("▓"),
	insight.Waiting:    terminal.Yellow.Of("░"),
}

// Timeline draws a lane for each session, and lists the totals and the slowest things.
func Timeline(out *terminal.Printer, trace *insight.Trace) {
	timeline := trace.Timeline()
	columns := min(max(out.Width()-16, 20), 100)
	out.Printf("%s 0%s%s\n", terminal.Pad("", 11), strings.Repeat(" ", max(1, columns-1-len(Duration(timeline.Elapsed)))), Duration(timeline.Elapsed))
	for _, session := range trace.Sessions {
		drawLane(out, session.Name, laneCells(timeline, trace.Start, session.Name, columns))
	}
	drawLane(out, "", laneCells(timeline, trace.Start, "", columns))

	section(out, "Where the time went")
	total := func(glyph terminal.Span, name string, spent time.Duration) []terminal.Span {
		return append([]terminal.Span{glyph}, terminal.Row(terminal.Plain, name, Duration(spent), share(float64(spent), float64(timeline.Elapsed)))...)
	}
	var rows [][]terminal.Span
	for _, activity := range insight.Activities {
		rows = append(rows, total(activityGlyphs[activity], string(activity), timeline.Totals[activity]))
	}
	out.Table("  ", append(rows, total(terminal.Dim.Of("·"), "other (queue, set-up, recovery)", timeline.Other)))
	var busy time.Duration
	for _, spent := range timeline.Totals {
		busy += spent
	}
	if float64(busy+timeline.Other) > 1.01*float64(timeline.Elapsed) {
		out.Printf("  Work ran in parallel, so the shares add up to more than 100%%.\n")
	}

	section(out, "Slowest")
	slices.SortStableFunc(timeline.Intervals, func(a, b insight.Interval) int { return cmp.Compare(b.Duration, a.Duration) })
	rows = nil
	for _, interval := range timeline.Intervals[:min(topRows, len(timeline.Intervals))] {
		where := cmp.Or(interval.Lane, "harness")
		if interval.Step > 0 {
			where += fmt.Sprint(" step ", interval.Step)
		}
		rows = append(rows, terminal.Row(terminal.Plain, Duration(interval.Duration), where, interval.Label))
	}
	out.Table("  ", rows)
}

// laneCells cuts the task's time into columns and totals each activity in each.
func laneCells(timeline insight.Timeline, start time.Time, lane string, columns int) []map[insight.Activity]time.Duration {
	cells := make([]map[insight.Activity]time.Duration, columns)
	for i := range cells {
		cells[i] = map[insight.Activity]time.Duration{}
	}
	width := timeline.Elapsed/time.Duration(columns) + 1
	for _, interval := range timeline.Intervals {
		if interval.Lane != lane {
			continue
		}
		from := interval.Start.Sub(start)
		to := from + interval.Duration
		for i := max(0, from/width); i < time.Duration(columns) && i*width < to; i++ {
			cells[i][interval.Activity] += min(to, (i+1)*width) - max(from, i*width)
		}
	}
	return cells
}

func drawLane(out *terminal.Printer, lane string, cells []map[insight.Activity]time.Duration) {
	out.Printf("%s ", speaker(lane))
	for _, cell := range cells {
		glyph, longest := terminal.Dim.Of("·"), time.Duration(0)
		for _, activity := range insight.Activities {
			if cell[activity] > longest {
				glyph, longest = activityGlyphs[activity], cell[activity]
			}
		}
		out.Printf("%s", glyph)
	}
	out.Printf("\n")
}

// CallTree prints each session with its calls, and under it the sessions that it delegated to.
func CallTree(out *terminal.Printer, trace *insight.Trace) { sessionTree(out, trace, "", "") }

func sessionTree(out *terminal.Printer, trace *insight.Trace, parent, indent string) {
	room := max(out.Width()-len(indent)-36, 30)
	for _, session := range trace.Sessions {
		if session.Parent != parent {
			continue
		}
		out.Printf("%s%s %s %s\n", indent, terminal.Bold.Of(session.Name),
			terminal.Dim.Of(fmt.Sprintf("(%s, %s, %s)", cmp.Or(session.Outcome, "working"), Plural(len(session.Steps), "step"), Cost(session.Usage))),
			terminal.Brief(session.Spec, room))
		for _, step := range session.Steps {
			label := fmt.Sprintf("%-4d", step.Number)
			if len(step.Calls) == 0 {
				out.Printf("%s│ %s %s\n", indent, terminal.Dim.Of(label), terminal.Dim.Of(step.Intent()))
			}
			for _, call := range step.Calls {
				out.Printf("%s│ %s %s %s %s\n", indent, terminal.Dim.Of(label), Mark(call.Outcome == insight.OK),
					terminal.Brief(call.Tool+" "+insight.Subject(call.Arguments), room), terminal.Dim.Of(cmp.Or(took(call), call.Outcome)))
			}
		}
		sessionTree(out, trace, session.Name, indent+"│   ")
	}
}

// Costs prints spending by agent, the dearest steps, and waste.
func Costs(out *terminal.Printer, trace *insight.Trace) {
	cost := trace.Cost()
	row := func(style terminal.Style, name string, usage *harnessv1.Usage, last string) []terminal.Span {
		return terminal.Row(style, name, Count(usage.GetInputTokens()+usage.GetCacheWriteTokens()), Count(usage.GetCacheReadTokens()),
			Count(usage.GetOutputTokens()), Cost(usage), share(float64(insight.Tokens(usage)), float64(insight.Tokens(cost.Total))), last)
	}
	header := func(first, last string) [][]terminal.Span {
		return [][]terminal.Span{terminal.Row(terminal.Dim, first, "IN", "CACHED", "OUT", "COST", "OF TOKENS", last)}
	}
	out.Printf("%s\n", terminal.Bold.Of("By agent"))
	rows := header("AGENT", "STEPS")
	for _, agent := range cost.Agents {
		rows = append(rows, row(terminal.Plain, agent.Agent, agent.Usage, fmt.Sprint(agent.Usage.GetSteps())))
	}
	out.Table("  ", append(rows, row(terminal.Bold, "total", cost.Total, fmt.Sprint(cost.Total.GetSteps()))))

	section(out, "Dearest steps")
	rows = header("STEP", "INTENT")
	for _, step := range cost.Steps[:min(topRows, len(cost.Steps))] {
		rows = append(rows, row(terminal.Plain, fmt.Sprint(step.Session, " step ", step.Step), step.Usage, step.Intent))
	}
	out.Table("  ", rows)

	section(out, "Waste")
	if len(cost.Waste) == 0 {
		out.Printf("  No repeated reads or repeated failures.\n")
	}
	rows = nil
	for _, waste := range cost.Waste[:min(topRows, len(cost.Waste))] {
		rows = append(rows, terminal.Row(terminal.Yellow, waste.Session, fmt.Sprintf("%s, %d times", waste.Kind, len(waste.Steps)),
			fmt.Sprintf("steps %d to %d", waste.Steps[0], waste.Steps[len(waste.Steps)-1]), Count(int64(waste.Bytes))+" bytes", waste.Subject))
	}
	out.Table("  ", rows)
}

func share(part, whole float64) string {
	if whole <= 0 {
		return "-"
	}
	return fmt.Sprintf("%.0f%%", 100*part/whole)
}

// took is empty for a call that nobody timed, as when it was refused or cut short.
func took(call *insight.Call) string {
	if call.Duration == 0 {
		return ""
	}
	return Duration(call.Duration)
}
