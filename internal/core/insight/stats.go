package insight

import (
	"cmp"
	"math"
	"slices"
	"time"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Distribution sums up a measure over many tasks or calls. Percentiles are by nearest rank.
type Distribution struct {
	Count int     `json:"count"`
	P50   float64 `json:"p50"`
	P95   float64 `json:"p95"`
	P99   float64 `json:"p99"`
	Max   float64 `json:"max"`
}

// Distribute sorts values and sums them up.
func Distribute(values []float64) Distribution {
	if len(values) == 0 {
		return Distribution{}
	}
	slices.Sort(values)
	rank := func(percent int) float64 { return values[(len(values)*percent+99)/100-1] }
	return Distribution{len(values), rank(50), rank(95), rank(99), rank(100)}
}

// Limit suggests a ceiling that ordinary work does not meet: twice the P95 or half again the P99,
// whichever is more, rounded up to two figures.
func (d Distribution) Limit() float64 {
	limit := max(2*d.P95, 1.5*d.P99)
	if limit <= 0 {
		return 0
	}
	exponent := int(math.Floor(math.Log10(limit))) - 1
	if exponent < 0 {
		return math.Ceil(limit*math.Pow10(-exponent)) / math.Pow10(-exponent)
	}
	return math.Ceil(limit/math.Pow10(exponent)) * math.Pow10(exponent)
}

// TaskStats describes past tasks. Its distributions cover those that succeeded, since a task that a
// limit or a fault cut short does not show what its work needed.
type TaskStats struct {
	Tasks int `json:"tasks"`
	// States and Failures count tasks by state and by the reason for failing.
	States   map[string]int `json:"states"`
	Failures map[string]int `json:"failures"`
	Tokens   Distribution   `json:"tokens"`
	// CostUSD leaves out tasks that used a model with no known price.
	CostUSD Distribution `json:"cost_usd"`
	Seconds Distribution `json:"seconds"`
	Steps   Distribution `json:"steps"`
	// CallsPerTool is each task's calls of its most used tool.
	CallsPerTool Distribution `json:"calls_per_tool"`
}

// SummarizeTasks works out the statistics of tasks.
func SummarizeTasks(tasks []*harnessv1.Task) TaskStats {
	stats := TaskStats{Tasks: len(tasks), States: map[string]int{}, Failures: map[string]int{}}
	var tokens, cost, seconds, steps, calls []float64
	for _, task := range tasks {
		stats.States[lowerName(task.GetState().String(), "TASK_STATE_")]++
		if task.GetState() == harnessv1.TaskState_TASK_STATE_FAILED {
			stats.Failures[task.GetFailure().GetReason()]++
		}
		if task.GetState() != harnessv1.TaskState_TASK_STATE_SUCCEEDED {
			continue
		}
		usage := task.GetUsage()
		tokens = append(tokens, float64(Tokens(usage)))
		seconds = append(seconds, Elapsed(task).Seconds())
		steps = append(steps, float64(usage.GetSteps()))
		if !usage.GetUnpriced() {
			cost = append(cost, usage.GetCostUsd())
		}
		var most int64
		for _, count := range usage.GetToolCalls() {
			most = max(most, count)
		}
		calls = append(calls, float64(most))
	}
	stats.Tokens, stats.CostUSD, stats.Seconds = Distribute(tokens), Distribute(cost), Distribute(seconds)
	stats.Steps, stats.CallsPerTool = Distribute(steps), Distribute(calls)
	return stats
}

// ToolStats describes the calls of one tool.
type ToolStats struct {
	Tool        string  `json:"tool"`
	Calls       int     `json:"calls"`
	Failed      int     `json:"failed"`
	Denied      int     `json:"denied"`
	SuccessRate float64 `json:"success_rate"`
	// Seconds leaves out denied calls, which never ran.
	Seconds Distribution `json:"seconds"`

	seconds []float64
}

// ToolTally gathers the statistics of tools, by name.
type ToolTally map[string]*ToolStats

// Add counts one result. One that the user interrupted says nothing of its tool.
func (t ToolTally) Add(result *harnessv1.ToolResult) {
	if Outcome(result) == Interrupted {
		return
	}
	stats := t[result.GetTool()]
	if stats == nil {
		stats = &ToolStats{Tool: result.GetTool()}
		t[result.GetTool()] = stats
	}
	stats.Calls++
	switch Outcome(result) {
	case Denied:
		stats.Denied++
		return
	case Failed, Unknown:
		stats.Failed++
	}
	stats.seconds = append(stats.seconds, result.GetDuration().AsDuration().Seconds())
}

// Stats lists the tools from the most used.
func (t ToolTally) Stats() []*ToolStats {
	all := make([]*ToolStats, 0, len(t))
	for _, stats := range t {
		stats.SuccessRate = float64(stats.Calls-stats.Failed-stats.Denied) / float64(stats.Calls)
		stats.Seconds = Distribute(stats.seconds)
		all = append(all, stats)
	}
	slices.SortFunc(all, func(a, b *ToolStats) int { return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Tool, b.Tool)) })
	return all
}

// SLA compares tasks with a target such as "95% in 300s".
type SLA struct {
	Target string `json:"target"`
	// Tasks counts those that have succeeded, failed or run past the time. Cancelled tasks do not count.
	Tasks  int  `json:"tasks"`
	InTime int  `json:"in_time"`
	Met    bool `json:"met"`
}

// MeasureSLA works out whether the given share of tasks succeeded within the time.
func MeasureSLA(target string, share float64, within time.Duration, tasks []*harnessv1.Task, now time.Time) SLA {
	sla := SLA{Target: target}
	for _, task := range tasks {
		switch state := task.GetState(); {
		case state == harnessv1.TaskState_TASK_STATE_SUCCEEDED && Elapsed(task) <= within:
			sla.Tasks++
			sla.InTime++
		case state == harnessv1.TaskState_TASK_STATE_CANCELLED:
		case state.Ended() || now.Sub(task.GetCreateTime().AsTime()) > within:
			sla.Tasks++
		}
	}
	const roundingError = 1e-9
	sla.Met = float64(sla.InTime) >= share*float64(sla.Tasks)-roundingError
	return sla
}
