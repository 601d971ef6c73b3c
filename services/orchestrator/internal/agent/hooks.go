package agent

import (
	"context"

	"github.com/piharness/pi-harness/internal/core/failure"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/placement"
)

func (d *driver) runHooks(ctx context.Context, point string, message *harnessv1.Message) (*harnessv1.Message, error) {
	request := &executorv1.RunModelHooksRequest{Caller: d.caller(), Point: point, Message: message}
	reply, err := placement.Ask(ctx, d.Fleet, d.place(), placement.Executor.RunModelHooks, request)
	if blocked := reply.GetBlocked(); blocked != "" {
		return nil, failure.New(failure.Fatal, "hook_blocked", "A %s hook stopped the agent: %s", point, blocked)
	}
	return reply.GetMessage(), err
}

func (d *driver) beforeModel(ctx context.Context) error {
	history := &d.session.History
	if !d.session.Start.GetModelHooks() || history.Hooked() || len(history.Messages) == 0 {
		return nil
	}
	added, err := d.runHooks(ctx, "before_model", history.Messages[len(history.Messages)-1])
	if added.GetText() != "" {
		d.now().Hook(added.GetText())
		d.write()
	}
	return err
}

// afterModel lets hooks rewrite the reply. One that they have not passed is never recorded or acted on.
func (d *driver) afterModel(ctx context.Context, reply *harnessv1.ModelReply) error {
	if !d.session.Start.GetModelHooks() {
		return nil
	}
	rewritten, err := d.runHooks(ctx, "after_model", reply.GetMessage())
	if rewritten != nil {
		reply.Message = rewritten
	}
	return err
}
