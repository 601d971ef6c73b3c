package agent

import (
	"context"
	"time"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/placement"
)

// peekEvery is also how long a call runs before anyone looks, so most calls cost only a timer.
const peekEvery = time.Second

// showOutput sends people the newest output of a call, until the function that it returns is called.
func (d *driver) showOutput(ctx context.Context, call *executorv1.CallRequest) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	place, step := d.place(), d.session.Step
	request := &executorv1.PeekRequest{Caller: call.GetCaller(), CallId: call.GetCallId()}
	timer := time.AfterFunc(peekEvery, func() {
		for ctx.Err() == nil {
			peeked, err := placement.Ask(ctx, d.Fleet, place, placement.Executor.Peek, request)
			if err != nil {
				return // the call itself reports whatever is wrong
			}
			// Unchanged output is sent too, for whoever has just begun to watch.
			if output := peeked.GetOutput(); output != "" {
				bus.PublishPreview(d.NATS, request.Caller.GetTaskId(), &harnessv1.Preview{Session: request.Caller.GetStream(), Step: step, Output: output})
			}
			sleep.For(ctx, peekEvery)
		}
	})
	return func() {
		timer.Stop()
		cancel()
	}
}
