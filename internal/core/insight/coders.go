package insight

import (
	"cmp"
	"slices"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// CoderStats describes the work of one agent on one model. A run is a task, or one of a task's several attempts.
type CoderStats struct {
	Agent    string  `json:"agent"`
	Model    string  `json:"model"`
	Runs     int     `json:"runs"`
	Verified int     `json:"verified"`
	CostUSD  float64 `json:"cost_usd"`
	// CostPerVerified spreads the cost of all runs over the verified ones. It is nil if there are none, or a price is unknown.
	CostPerVerified *float64 `json:"cost_usd_per_verified"`
	Unpriced        bool     `json:"unpriced"`
}

// SummarizeCoders lists coders from the most used. Runs that were cancelled or stopped, or are not over, say nothing of theirs.
func SummarizeCoders(tasks []*harnessv1.Task) []*CoderStats {
	all := []*CoderStats{}
	count := func(coder *harnessv1.Coder, verified bool, usage *harnessv1.Usage) {
		i := slices.IndexFunc(all, func(s *CoderStats) bool { return s.Agent == coder.GetAgent() && s.Model == coder.GetModel() })
		if i < 0 {
			i, all = len(all), append(all, &CoderStats{Agent: coder.GetAgent(), Model: coder.GetModel()})
		}
		stats := all[i]
		stats.Runs++
		stats.CostUSD, stats.Unpriced = stats.CostUSD+usage.GetCostUsd(), stats.Unpriced || usage.GetUnpriced()
		if verified {
			stats.Verified++
		}
	}
	for _, task := range tasks {
		if state := task.GetState(); state != harnessv1.TaskState_TASK_STATE_SUCCEEDED && state != harnessv1.TaskState_TASK_STATE_FAILED {
			continue
		}
		if len(task.GetAttempts()) == 0 && task.GetCoder() != nil {
			count(task.GetCoder(), task.GetResult().GetVerified(), task.GetUsage())
		}
		for _, attempt := range task.GetAttempts() {
			if attempt.GetState() != harnessv1.AttemptState_ATTEMPT_STATE_STOPPED {
				count(attempt.GetCoder(), attempt.GetVerified(), attempt.GetUsage())
			}
		}
	}
	for _, stats := range all {
		if stats.Verified > 0 && !stats.Unpriced {
			stats.CostPerVerified = new(stats.CostUSD / float64(stats.Verified))
		}
	}
	slices.SortFunc(all, func(a, b *CoderStats) int {
		return cmp.Or(cmp.Compare(b.Runs, a.Runs), cmp.Compare(a.Agent, b.Agent), cmp.Compare(a.Model, b.Model))
	})
	return all
}
