package agent

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestRepliesThatBreakOffReachTheTokenLimit(t *testing.T) {
	s := inShared(t)
	id := s.submit(&harnessv1.TaskSpec{Limits: &harnessv1.Limits{Tokens: 25_000}, Goal: tag(scripted.Steps(scripted.Text(strings.Repeat("word ", 14_000)).CutOff()))})
	task, err := s.Client.Wait(t.Context(), id)
	require.NoError(t, err)
	assert.Equal(t, "quota_tokens", task.GetFailure().GetReason())
	assert.EqualValues(t, 2, task.GetUsage().GetEstimatedRequests())
	assert.InEpsilon(t, 35_000, task.GetUsage().GetOutputTokens(), 0.01)
}

func TestTextThatStreamedBeforeAnInterruptStaysInTheConversation(t *testing.T) {
	s := inShared(t)
	var kept atomic.Bool
	id := s.submit(&harnessv1.TaskSpec{Goal: tag(func(r *scripted.Request) scripted.Reply {
		if !r.Mentions("go on") {
			return scripted.Text(strings.Repeat("A finding. ", 5000)).Paced(20 * time.Millisecond)
		}
		kept.Store(r.Messages[1].Role == scripted.Assistant && strings.HasPrefix(r.Messages[1].Text, "A finding."))
		return scripted.Text("Done.")
	})})
	for item, err := range s.Client.Watch(t.Context(), id, 0, true) {
		require.NoError(t, err)
		if item.GetPreview().GetText() != "" {
			break
		}
	}
	_, err := s.Client.Tasks.SteerTask(t.Context(), &harnessv1.SteerTaskRequest{Id: id, Text: "go on", Mode: harnessv1.SteeringMode_STEERING_MODE_INTERRUPT})
	require.NoError(t, err)
	incomplete := s.succeeds(id).of("model.incomplete")
	require.Len(t, incomplete, 1)
	assert.Contains(t, incomplete[0].GetModelIncomplete().GetText(), "A finding.")
	assert.True(t, kept.Load())
}
