package insight_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestAVerifiedResultBearsTheCostOfItsCodersFailures(t *testing.T) {
	claude, codex := &harnessv1.Coder{Agent: "claude", Model: "a"}, &harnessv1.Coder{Agent: "codex", Model: "b"}
	cost := func(usd float64) *harnessv1.Usage { return &harnessv1.Usage{CostUsd: usd} }
	verified := &harnessv1.Result{Verified: true}
	assert.Equal(t, []*insight.CoderStats{
		{Agent: "claude", Model: "a", Runs: 3, Verified: 2, CostUSD: 7, CostPerVerified: new(3.5)},
		{Agent: "codex", Model: "b", Runs: 1, CostUSD: 8},
	}, insight.SummarizeCoders([]*harnessv1.Task{
		{State: harnessv1.TaskState_TASK_STATE_SUCCEEDED, Coder: claude, Usage: cost(1), Result: verified},
		{State: harnessv1.TaskState_TASK_STATE_FAILED, Coder: claude, Usage: cost(2)},
		{State: harnessv1.TaskState_TASK_STATE_CANCELLED, Coder: claude, Usage: cost(100)},
		{State: harnessv1.TaskState_TASK_STATE_SUCCEEDED, Coder: claude, Usage: cost(100), Result: verified, Attempts: []*harnessv1.Attempt{
			{State: harnessv1.AttemptState_ATTEMPT_STATE_WON, Coder: claude, Usage: cost(4), Verified: true},
			{State: harnessv1.AttemptState_ATTEMPT_STATE_FAILED, Coder: codex, Usage: cost(8)},
			{State: harnessv1.AttemptState_ATTEMPT_STATE_STOPPED, Coder: codex, Usage: cost(16)},
		}},
	}))
}
