package api

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

// checkLimitsHelp refuses to resume a task with limits that would stop it again before it did anything.
func checkLimitsHelp(task *harnessv1.Task, asked *harnessv1.Limits) error {
	seconds := func(limits *harnessv1.Limits) float64 {
		duration, _ := time.ParseDuration(limits.GetDuration()) // checkNewLimits refuses a malformed one.
		return duration.Seconds()
	}
	old, usage := task.GetLimits(), task.GetUsage()
	if len(task.GetRevisions()) > 0 {
		usage = nil // Each revision has the limits anew, and the usage is the total of them all.
	}
	// An agent's own limit has the same reasons, and a resume renews it.
	taskLimit := strings.HasPrefix(task.GetFailure().GetMessage(), "The task reached its limit")
	for _, limit := range []struct {
		field, reason    string
		asked, old, used float64
	}{
		{"steps", "quota_steps", float64(asked.GetSteps()), float64(old.GetSteps()), float64(usage.GetSteps())},
		{"tokens", "quota_tokens", float64(asked.GetTokens()), float64(old.GetTokens()), float64(insight.Tokens(usage))},
		{"cost_usd", "quota_cost", asked.GetCostUsd(), old.GetCostUsd(), usage.GetCostUsd()},
		{"calls_per_tool", "quota_calls", float64(asked.GetCallsPerTool()), float64(old.GetCallsPerTool()), 0},
		{"duration", "quota_duration", seconds(asked), seconds(old), 0},
	} {
		reached := taskLimit && task.GetFailure().GetReason() == limit.reason
		if reached {
			limit.used = max(limit.used, limit.old)
		}
		if (reached || limit.asked > 0) && limit.asked <= limit.used {
			amount := strconv.FormatFloat(math.Ceil(limit.used*1e4)/1e4, 'f', -1, 64)
			if limit.field == "duration" {
				amount = old.GetDuration()
			}
			return refuse.Configuration.Errorf("task %s would stop again at once: raise its limit of %s above the %s that it has used", task.GetId(), limit.field, amount)
		}
	}
	return nil
}
