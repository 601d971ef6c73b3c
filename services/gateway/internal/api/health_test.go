package api

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/protobuf/types/known/timestamppb"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestHealthIsUnderSixtyWhenAPersonShouldAct(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		task *harnessv1.Task
		want int32
	}{
		"fresh":         {&harnessv1.Task{}, 100},
		"two setbacks":  {&harnessv1.Task{Setbacks: 2}, 90},
		"many setbacks": {&harnessv1.Task{Setbacks: 40}, 55},
		"half spent":    {&harnessv1.Task{Usage: &harnessv1.Usage{InputTokens: 50, CacheReadTokens: 900}, Limits: &harnessv1.Limits{Tokens: 100}}, 100},
		"nearly spent":  {&harnessv1.Task{Usage: &harnessv1.Usage{CostUsd: 15}, Limits: &harnessv1.Limits{CostUsd: 16}}, 56},
		"late":          {&harnessv1.Task{CreateTime: timestamppb.New(now.Add(-time.Hour))}, 50},
		"approval":      {&harnessv1.Task{Waits: []*harnessv1.Wait{{Kind: harnessv1.WaitKind_WAIT_KIND_APPROVAL}}}, 50},
		"provider":      {&harnessv1.Task{Waits: []*harnessv1.Wait{{Kind: harnessv1.WaitKind_WAIT_KIND_PROVIDER}}}, 70},
		"succeeded":     {&harnessv1.Task{State: harnessv1.TaskState_TASK_STATE_SUCCEEDED, Setbacks: 9}, 100},
		"unconfirmed":   {&harnessv1.Task{State: harnessv1.TaskState_TASK_STATE_CANCELLED, UnconfirmedCalls: []string{"c"}}, 50},
		"failed":        {&harnessv1.Task{State: harnessv1.TaskState_TASK_STATE_FAILED}, 0},
	} {
		if c.task.CreateTime == nil {
			c.task.CreateTime = timestamppb.New(now)
		}
		assert.Equal(t, c.want, health(c.task, "95% in 300s", now), name)
	}
}

func TestIDsSortByTime(t *testing.T) {
	at, last := time.Now(), ""
	for gap := time.Millisecond; gap < 20*365*24*time.Hour; gap *= 2 {
		id := newID(at.Add(gap))
		assert.Less(t, last, id)
		assert.NotEqual(t, id, newID(at.Add(gap)))
		last = id
	}
}
