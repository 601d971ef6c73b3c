// Package render turns tasks and their events into what the command line shows a person.
package render

import (
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/shorten"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// State names a task's state, in its colour.
func State(state harnessv1.TaskState) terminal.Span {
	style := terminal.Cyan
	switch state {
	case harnessv1.TaskState_TASK_STATE_SUCCEEDED:
		style = terminal.Green
	case harnessv1.TaskState_TASK_STATE_FAILED:
		style = terminal.Red
	case harnessv1.TaskState_TASK_STATE_WAITING, harnessv1.TaskState_TASK_STATE_PAUSED:
		style = terminal.Yellow
	case harnessv1.TaskState_TASK_STATE_CANCELLED:
		style = terminal.Dim
	}
	return style.Of(strings.TrimPrefix(state.String(), "TASK_STATE_"))
}

// Health shows a health score: under 60 needs attention, over 85 is healthy.
func Health(score int32) terminal.Span {
	style := terminal.Yellow
	if score < 60 {
		style = terminal.Red
	} else if score > 85 {
		style = terminal.Green
	}
	return style.Of(fmt.Sprint(score))
}

// Count shortens a large number, as in 12.3k.
func Count(n int64) string {
	switch {
	case n >= 999_950:
		return fmt.Sprintf("%.1fM", float64(n)/1e6)
	case n >= 10_000:
		return fmt.Sprintf("%.1fk", float64(n)/1e3)
	}
	return fmt.Sprint(n)
}

// Duration rounds d to what a person wants to know.
func Duration(d time.Duration) string {
	switch {
	case d >= time.Minute:
		d = d.Round(time.Second)
	case d >= time.Second:
		d = d.Round(100 * time.Millisecond)
	case d >= 10*time.Millisecond:
		d = d.Round(time.Millisecond)
	default:
		return fmt.Sprintf("%.1fms", d.Seconds()*1000)
	}
	return d.String()
}

// Dollars shows an amount, with more places when it is small.
func Dollars(amount float64) string {
	if amount > 0 && amount < 0.1 {
		return fmt.Sprintf("$%.4f", amount)
	}
	return fmt.Sprintf("$%.2f", amount)
}

// Cost shows what was spent. An unknown price never shows as zero, and an estimate says that it is one.
func Cost(usage *harnessv1.Usage) string {
	cost := "unpriced"
	switch {
	case !usage.GetUnpriced():
		cost = Dollars(usage.GetCostUsd())
	case usage.GetCostUsd() > 0:
		cost = Dollars(usage.GetCostUsd()) + " + unpriced"
	}
	if usage.GetEstimatedRequests() > 0 {
		cost += " (estimated)"
	}
	return cost
}

// Plural counts things whose plural ends in s.
func Plural[N int | int32 | int64](n N, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// Some lists the first few items and counts the rest.
func Some(items []string) string {
	const shown = 20
	return shorten.Join(items, shown)
}

// Mark shows whether something passed.
func Mark(passed bool) terminal.Span {
	if passed {
		return terminal.Green.Of("✓")
	}
	return terminal.Red.Of("✗")
}

// speaker names a session in a colour that it keeps.
func speaker(session string) terminal.Span {
	const width = 11
	if session == "" {
		return terminal.Bold.Of(terminal.Pad("harness", width))
	}
	colours := []terminal.Style{terminal.Blue, terminal.Magenta, terminal.Cyan}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(session))
	return colours[hash.Sum32()%uint32(len(colours))].Of(terminal.Pad(terminal.Line(session), width))
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimRight(text, "\r\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

func lowerName(name fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.TrimPrefix(name.String(), prefix))
}
