package insight

import (
	"cmp"
	"slices"
	"time"
)

// Activity is a way to spend time.
type Activity string

// The activities of a timeline.
const (
	Model      Activity = "model"
	Compaction Activity = "compaction"
	Tools      Activity = "tools"
	Checks     Activity = "checks"
	Waiting    Activity = "waiting"
)

// Activities lists them in the order of a legend.
var Activities = []Activity{Model, Compaction, Tools, Checks, Waiting}

// Interval is time spent on one activity.
type Interval struct {
	// Lane is a session, or empty for the harness.
	Lane     string        `json:"lane"`
	Activity Activity      `json:"activity"`
	Step     int32         `json:"step,omitempty"`
	Label    string        `json:"label"`
	Start    time.Time     `json:"start"`
	Duration time.Duration `json:"duration_ns"`
}

// Timeline is where a task's time went.
type Timeline struct {
	Elapsed   time.Duration `json:"elapsed_ns"`
	Intervals []Interval    `json:"intervals"`
	// Totals can add up to more than Elapsed when sessions or calls run side by side.
	Totals map[Activity]time.Duration `json:"totals_ns"`
	// Other is the time in no interval: queueing, setting up, backing off, recovering and committing.
	Other time.Duration `json:"other_ns"`
}

// Timeline lays the task's activities out in the order in which they began.
func (t *Trace) Timeline() Timeline {
	line := Timeline{Elapsed: t.End.Sub(t.Start), Intervals: t.ChecksAndWaits(t.End), Totals: map[Activity]time.Duration{}}
	for _, step := range t.Steps {
		line.Intervals = append(line.Intervals, step.Intervals...)
	}
	for _, interval := range line.Intervals {
		line.Totals[interval.Activity] += interval.Duration
	}
	slices.SortStableFunc(line.Intervals, func(a, b Interval) int { return a.Start.Compare(b.Start) })

	covered := t.Start
	for _, interval := range line.Intervals {
		line.Other += max(0, interval.Start.Sub(covered))
		if end := interval.Start.Add(interval.Duration); end.After(covered) {
			covered = end
		}
	}
	line.Other += max(0, t.End.Sub(covered))
	return line
}

// ChecksAndWaits returns the intervals that belong to no step. A wait that has not ended lasts until now.
func (t *Trace) ChecksAndWaits(now time.Time) []Interval {
	var intervals []Interval
	for _, check := range t.Checks {
		if !check.Inherited {
			intervals = append(intervals, Interval{"", Checks, 0, "checks of " + cmp.Or(check.Handoff, "the result"), check.Start, check.End.Sub(check.Start)})
		}
	}
	for _, wait := range t.Waits {
		intervals = append(intervals, Interval{wait.Session, Waiting, 0, wait.Reason, wait.Start, cmp.Or(wait.End, now).Sub(wait.Start)})
	}
	return slices.DeleteFunc(intervals, func(interval Interval) bool { return interval.Duration <= 0 })
}
