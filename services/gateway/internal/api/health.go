package api

import (
	"time"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Scores under 60 need a person, and those over 85 are healthy.
const (
	healthy        = 100
	worthWatching  = 70
	needsAttention = 50
)

// health scores a task from 0 to 100. docs/api.md gives the rules.
func health(task *harnessv1.Task, sla string, now time.Time) int32 {
	ceiling := float64(healthy)
	if len(task.GetUnconfirmedCalls()) > 0 {
		ceiling = needsAttention
	}
	switch task.GetState() {
	case harnessv1.TaskState_TASK_STATE_SUCCEEDED:
		return int32(ceiling)
	case harnessv1.TaskState_TASK_STATE_FAILED:
		return 0
	case harnessv1.TaskState_TASK_STATE_CANCELLED, harnessv1.TaskState_TASK_STATE_PAUSED:
		return int32(min(ceiling, worthWatching))
	}
	for _, wait := range task.GetWaits() {
		switch wait.GetKind() {
		case harnessv1.WaitKind_WAIT_KIND_INPUT:
		case harnessv1.WaitKind_WAIT_KIND_APPROVAL, harnessv1.WaitKind_WAIT_KIND_EXECUTOR, harnessv1.WaitKind_WAIT_KIND_SERVICE:
			ceiling = min(ceiling, needsAttention)
		default:
			ceiling = min(ceiling, worthWatching)
		}
	}

	usage, limits := task.GetUsage(), task.GetLimits()
	budget := max(
		share(insight.Tokens(usage), limits.GetTokens()),
		share(usage.GetCostUsd(), limits.GetCostUsd()),
		share(usage.GetSteps(), limits.GetSteps()),
	)
	score := healthy - 5*float64(min(task.GetSetbacks(), 9)) - pressure(budget)
	if _, within, err := config.ParseSLA(sla); err == nil && !task.GetSpec().GetInteractive() {
		score -= pressure(share(now.Sub(task.GetCreateTime().AsTime()), within))
	}
	return int32(max(1, min(score, ceiling)))
}

func share[N ~int64 | float64](used, limit N) float64 {
	if limit <= 0 {
		return 0
	}
	return float64(used) / float64(limit)
}

// pressure takes off no points until half of an allowance is used, and 50 when all of it is.
func pressure(used float64) float64 { return 100 * (min(max(used, 0.5), 1) - 0.5) }
