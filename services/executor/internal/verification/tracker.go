package verification

import (
	"context"
	"sync"

	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/replica"
)

// tracker lists the verifications that are under way, so that a Release can see their processes gone.
type tracker struct {
	mu      sync.Mutex
	running map[*check]struct{}
}

type check struct {
	caller *executorv1.Caller
	stop   context.CancelCauseFunc
	done   chan struct{}
}

// begin returns a verification's context, and what to call once its copies are closed.
func (c *tracker) begin(ctx context.Context, caller *executorv1.Caller) (context.Context, func()) {
	ctx, stop := context.WithCancelCause(ctx)
	one := &check{caller: caller, stop: stop, done: make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running == nil {
		c.running = map[*check]struct{}{}
	}
	c.running[one] = struct{}{}
	return ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.running, one)
		stop(nil)
		close(one.done)
	}
}

func (c *tracker) release(caller *executorv1.Caller) {
	var stopped []*check
	c.mu.Lock()
	for one := range c.running {
		if one.caller.GetTaskId() == caller.GetTaskId() && one.caller.GetStream() == caller.GetStream() && one.caller.GetEpoch() <= caller.GetEpoch() {
			one.stop(replica.ErrReleased)
			stopped = append(stopped, one)
		}
	}
	c.mu.Unlock()
	for _, one := range stopped {
		<-one.done
	}
}
