package router

import (
	"time"

	"github.com/piharness/pi-harness/internal/core/failure"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/session"
)

// backoff times the retries of effects that fail with a transient error. Each delay is as long as the pipeline has
// waited so far, so delays double without an event for each attempt, and go on doubling under the stream's next owner.
type backoff struct {
	// waitingSince is zero while the pipeline does not wait.
	waitingSince time.Time
}

func (b *backoff) observe(event *harnessv1.Event) {
	waits := event.GetTaskWaits()
	switch {
	case waits.GetSession() == machine.Pipeline && len(waits.GetWaits()) > 0:
		b.waitingSince = event.GetTime().AsTime()
	case waits.GetSession() == machine.Pipeline || event.GetTaskEnd() != nil:
		b.waitingSince = time.Time{}
	}
}

// next returns when to try again. jitter is from 0 to 1.
func (b *backoff) next(cause *failure.Error, now time.Time, jitter float64) time.Time {
	var waited time.Duration
	if !b.waitingSince.IsZero() {
		waited = now.Sub(b.waitingSince)
	}
	longest := machine.LongestExecutorRetry
	switch cause.Reason {
	case failure.GitUnavailable:
		longest = time.Minute
	case session.NoExecutor:
		// Looking for an executor burdens nobody.
		longest = time.Second
	}
	return now.Add(failure.Backoff(1, min(waited, longest), jitter))
}
