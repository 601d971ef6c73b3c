package api

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func (t *tasks) WaitTask(ctx context.Context, request *harnessv1.WaitTaskRequest) (*harnessv1.WaitTaskResponse, error) {
	id := request.GetId()
	if err := cmp.Or(checkTaskID(id), checkNotNegative("seconds", request.GetSeconds())); err != nil {
		return nil, err
	}
	until := time.Now().Add(min(cmp.Or(time.Duration(request.GetSeconds())*time.Second, longestWait), longestWait))
	changed := sleep.NewNotifier()
	stop, err := bus.OnEnd(t.NATS, id, changed.Notify)
	if err != nil {
		return nil, err
	}
	defer stop()
	// An end counts if no resume is on its way, or if the task was seen at work before it.
	for seenAtWork := false; ; {
		counts := seenAtWork
		if !seenAtWork {
			head, err := t.read(id, journal.Pipeline, math.MaxInt64).next(ctx, 1)
			if err != nil {
				return nil, err
			}
			counts, seenAtWork = head.final, !head.state.Ended()
		}
		if late := !time.Now().Before(until); counts || late {
			task, err := t.get(ctx, id)
			if over := counts && task.GetState().Ended(); over || late || err != nil {
				return &harnessv1.WaitTaskResponse{Task: task, Ended: over}, err
			}
		}
		if err := changed.Wait(ctx, min(pollInterval, time.Until(until))); err != nil {
			return nil, err
		}
	}
}
