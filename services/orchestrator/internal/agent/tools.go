package agent

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/platform/crashpoint"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/placement"
	"github.com/piharness/pi-harness/services/orchestrator/internal/replica"
	"github.com/piharness/pi-harness/services/orchestrator/internal/session"
)

func (d *driver) place() placement.Place {
	place := placement.Place{
		Pool: d.session.Workplace.GetSpec().GetPool(), Key: d.lease.Stream.GetTaskId() + d.lease.Stream.GetName(), Prefer: d.session.Executor,
	}
	if d.process != nil {
		place.Prefer = d.process.executor
	}
	return place
}

func (d *driver) environment() *executorv1.Environment {
	environment := replica.Environment(d.session.Workplace)
	if d.session.Agent.GetAcp() {
		// The agent's conversation holds the workspace's path, in a fork too.
		environment.StableName = d.lease.GetLineage() + "/" + d.lease.Stream.GetName()
	}
	return environment
}

func (d *driver) caller() *executorv1.Caller {
	return replica.Caller(d.lease, d.session.Workplace.GetSpec(), d.session.Agent.GetName(), d.span)
}

// open gathers what the model will be told for the whole session.
func (d *driver) open(ctx context.Context) error {
	s := d.session
	settings, err := d.Models.Settings(s.Agent.GetModel())
	if err != nil && !s.Outside() {
		return failure.New(failure.Fatal, failure.Configuration, "%v", err)
	}
	request := &executorv1.DescribeRequest{Caller: d.caller(), Environment: replica.Environment(s.Workplace), Snapshot: s.Snapshot, Policy: s.Agent.GetPolicy()}
	request.Acp = s.Agent.GetAcp()
	described, err := placement.Ask(ctx, d.Fleet, d.place(), placement.Executor.Describe, request)
	if err != nil {
		return err
	}
	agent := proto.CloneOf(s.Agent)
	agent.Prompt = ""
	start := &harnessv1.SessionStart{
		SystemPrompt: s.Agent.GetPrompt() + "\n\n" + described.GetInstructions(), Model: settings, Agent: agent,
		Tools: slices.Concat(described.GetTools(), s.OwnTools()), Effects: described.GetEffects(), ModelHooks: described.GetModelHooks(),
		Warnings: described.GetWarnings(),
	}
	if d.full() {
		start.LockFiles = described.GetLockFiles()
	}
	if start.Briefing, err = d.briefing(ctx, start); err != nil {
		return err
	}
	d.now().Opened(start)
	return nil
}

func (d *driver) full() bool { return d.Harness.Observability.Level != "lite" }

func (d *driver) runCalls(ctx context.Context, calls []*session.Call) error {
	crashpoint.Reach("session.before_tool")
	replies, errs := make([]*executorv1.CallResponse, len(calls)), make([]error, len(calls))
	var others sync.WaitGroup
	for i := 1; i < len(calls); i++ {
		place, request := d.place(), d.request(calls[i])
		others.Go(func() { replies[i], errs[i] = d.send(ctx, place, request) })
	}
	defer others.Wait()
	replies[0], errs[0] = d.runCall(ctx, calls[0])
	crashpoint.Reach("session.after_tool")
	for i := range calls {
		if i == 1 {
			// The first result is safe whatever becomes of its siblings.
			d.write()
			d.lease.FlushSoon()
			others.Wait()
		}
		switch {
		case errs[i] != nil:
			return errs[i]
		case replies[i].GetResult() != nil:
			d.answer(replies[i].GetResult())
			if i > 0 {
				// Written together, many large results would not fit in one commit.
				d.write()
			}
		case i == 0:
			d.now().Held(replies[i].GetApproval(), replies[i].GetPackages()...)
			return nil
		default:
			// It is asked again on its own, and then waits for a commit or a person.
			return nil
		}
	}
	return nil
}

func (d *driver) answer(result *harnessv1.ToolResult) {
	if !d.full() {
		result.FilesRead = nil
	}
	d.now().Answered(result)
}

// runCall sends a call, and again after the commit of its reply if it turns out to reach outside.
func (d *driver) runCall(ctx context.Context, call *session.Call) (*executorv1.CallResponse, error) {
	request := d.request(call)
	if d.session.Start.GetEffects()[request.GetTool()] != harnessv1.Effect_EFFECT_READ {
		defer d.showOutput(ctx, request)()
	}
	send := d.sendAhead
	if d.session.Start.GetEffects()[request.GetTool()] == harnessv1.Effect_EFFECT_EXTERNAL {
		send = d.sendWithReply
	}
	if reply, err := send(ctx, request); !reply.GetNeedsCommit() {
		return reply, err
	}
	if _, err := d.lease.Sync(); err != nil {
		return nil, err
	}
	crashpoint.Reach("session.before_external")
	request = d.request(call)
	request.Committed = true
	return d.send(ctx, d.place(), request)
}

// sendAhead sends a call while its reply is being committed.
func (d *driver) sendAhead(ctx context.Context, request *executorv1.CallRequest) (*executorv1.CallResponse, error) {
	d.lease.Flush()
	return d.send(ctx, d.place(), request)
}

// sendWithReply has the executor commit the reply together with its claim on the call.
func (d *driver) sendWithReply(ctx context.Context, request *executorv1.CallRequest) (reply *executorv1.CallResponse, err error) {
	lost := d.lease.Entrust(func(write *checkpointv1.Append) bool {
		request.Committed = write == nil
		if write != nil {
			request.SealedAppend, err = d.Links.Seal(write)
			if err != nil {
				return false
			}
		}
		crashpoint.Reach("session.before_external")
		reply, err = d.send(ctx, d.place(), request)
		return reply.GetAppended()
	})
	return reply, cmp.Or(lost, err)
}

func (d *driver) request(call *session.Call) *executorv1.CallRequest {
	s := d.session
	return &executorv1.CallRequest{
		Caller: d.caller(), Environment: d.environment(), Policy: s.Agent.GetPolicy(), Snapshot: *cmp.Or(call.Snapshot, &s.Snapshot),
		CallId: call.ID, Tool: call.Use.GetName(), Arguments: call.Use.GetArguments(), Approvals: call.Approvals,
		AbandonedSessions: s.Assignment.GetAbandonedSessions(), Background: s.Background,
	}
}

func (d *driver) send(ctx context.Context, place placement.Place, request *executorv1.CallRequest) (*executorv1.CallResponse, error) {
	reply, name, err := placement.Do(ctx, d.Fleet, place,
		func(ctx context.Context, executor executorv1.ExecutorServiceClient) (*executorv1.CallResponse, error) {
			return executor.Call(ctx, request)
		})
	if result := reply.GetResult(); result != nil {
		result.Executor = name
	}
	return reply, err
}

// stop ends the session's processes, and then finds out whether its open call took effect.
func (d *driver) stop(ctx context.Context, call *session.Call) error {
	if err := d.Fleet.Release(ctx, d.place().Pool, d.caller()); err != nil {
		return err
	}
	var result *harnessv1.ToolResult
	if call != nil {
		request := d.request(call)
		request.SettleOnly, request.Committed = true, true
		reply, err := d.send(ctx, d.place(), request)
		if err != nil {
			return err
		}
		result = reply.GetResult()
	}
	d.now().Stopped(result)
	return nil
}

// unconfirmed is the result of a call that could not be settled. It is nil for one that cannot have reached outside.
func (d *driver) unconfirmed(call *session.Call) *harnessv1.ToolResult {
	if call == nil {
		return nil
	}
	if effect := d.session.Start.GetEffects()[call.Use.GetName()]; effect == harnessv1.Effect_EFFECT_READ || effect == harnessv1.Effect_EFFECT_WORKSPACE {
		return nil
	}
	return &harnessv1.ToolResult{
		IsError: true, OutcomeUnknown: true,
		Output: "The call was stopped, and no executor could say whether it took effect. Its changes to the workspace were undone.",
	}
}

func (d *driver) checkInvariants(ctx context.Context, commands []string) error {
	s := d.session
	request := &executorv1.VerifyRequest{Caller: d.caller(), Environment: replica.Environment(s.Workplace), Snapshot: s.Snapshot, Commands: commands}
	reply, err := placement.Ask(ctx, d.Fleet, d.place(), placement.Executor.Verify, request)
	if err == nil {
		d.now().Checked(reply.GetVerification().GetChecks())
	}
	return err
}
