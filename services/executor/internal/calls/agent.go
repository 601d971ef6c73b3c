package calls

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/tools/policy"
	"github.com/piharness/pi-harness/internal/tools/tool"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/acp"
	"github.com/piharness/pi-harness/services/executor/internal/replica"
)

// agentCallID lists an ACP agent among its attachment's running calls, so that whatever stops those stops it.
const agentCallID = "agent"

// errRefused ends a run once the orchestrator has been told why.
var errRefused = errors.New("the step was refused")

// agentRun connects one run of an ACP agent to its orchestrator, and holds it to policy.
type agentRun struct {
	*attachment
	stream executorv1.ExecutorService_RunAgentServer
	start  *executorv1.StartAgent
	// req stands for all of the agent's own calls where files are restored and captured.
	req    *executorv1.CallRequest
	policy *policy.Policy
	agent  *acp.Agent
	// changed lists the files that the open step has changed, and began is when it got its reply.
	changed []string
	began   time.Time
}

// RunAgent runs an ACP agent for as long as the stream lasts.
func (d *Dispatcher) RunAgent(stream executorv1.ExecutorService_RunAgentServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	start := first.GetStart()
	if start == nil {
		return status.Error(codes.InvalidArgument, "the stream does not begin by starting an agent")
	}
	a, err := d.attach(first.Caller)
	if err != nil {
		return err
	}
	if d.replica.Draining.Err() != nil {
		a.mu.Unlock()
		return replica.ErrUnavailable
	}
	ctx, c, before := a.admit(stream.Context(), agentCallID, first.Caller.Epoch)
	defer a.retire(c)
	for _, done := range before {
		<-done
	}
	run := &agentRun{attachment: a, stream: stream, start: start, req: &executorv1.CallRequest{
		Caller: first.Caller, Environment: start.Environment, Policy: start.Policy, Snapshot: start.Snapshot,
	}}
	err = run.run(ctx)
	failed, byAgent := errors.AsType[*acp.Error](err)
	_, known := status.FromError(err)
	switch {
	case errors.Is(err, errRefused):
		return nil
	case ctx.Err() != nil:
		return replica.Stopped(context.Cause(ctx))
	case byAgent && failed.Retry:
		return failure.New(failure.Transient, failure.AgentCrashed, "%s", a.clean(failed.Message)).Status()
	case byAgent:
		return a.replica.Fatal("%s", failed.Message)
	case known:
		return err
	}
	return a.replica.Status(ctx, err)
}

func (r *agentRun) run(ctx context.Context) error {
	runtime, known := r.replica.Harness.Runtimes[r.start.Runtime]
	if !known {
		return r.replica.Fatal("The executor %s has no runtime %q in its harness.yaml.", r.replica.Name, r.start.Runtime)
	}
	if err := r.replica.Harness.CheckRuntime(r.req.Caller.Agent, r.start.Runtime, r.start.Policy); err != nil {
		return r.replica.Fatal("%v", err)
	}
	var err error
	r.policy, err = r.toolset.Policy(r.req.Caller.Agent, r.start.Policy, r.start.Environment.GetProtect())
	if err != nil {
		return err
	}
	// Every run gets a new sandbox, since agents keep caches that a restored state would contradict.
	r.discardFiles()
	defer r.discardFiles()
	if err := r.lockFiles(ctx, r.req, exclusive); err != nil {
		return err
	}
	files := r.files
	r.filesLock.Release(exclusive)
	if len(files.IncludedSecrets()) > 0 {
		return r.replica.Fatal("The %s agent would send an included file's secrets to its model unmasked. Leave that file out, or use the built-in agent.", r.start.Runtime)
	}
	if err := r.stream.Send(&executorv1.RunAgentResponse{Output: &executorv1.RunAgentResponse_Started{Started: true}}); err != nil {
		return err
	}
	freeSlot, err := r.replica.AgentSlots.Acquire(ctx, r.req.Caller.Priority)
	if err != nil {
		return err
	}
	defer freeSlot()
	r.agent, err = acp.Start(ctx, acp.Options{
		Runtime: runtime, Start: r.start, Workspace: files, Store: r.replica.Store(r.req.Caller.Tenant),
		Silence: r.replica.Harness.Sandbox.Timeout, Masker: r.masker,
	})
	if err != nil {
		return err
	}
	defer r.agent.Stop()
	return r.relay(ctx)
}

func (r *agentRun) discardFiles() {
	_ = r.filesLock.Acquire(context.Background(), exclusive) // fails only when its context ends
	defer r.filesLock.Release(exclusive)
	r.closeFiles()
}

// relay passes messages between the agent and the orchestrator.
func (r *agentRun) relay(ctx context.Context) error {
	inputs := make(chan *executorv1.RunAgentRequest)
	go func() {
		defer close(inputs)
		for input, err := r.stream.Recv(); err == nil; input, err = r.stream.Recv() {
			select {
			case inputs <- input:
			case <-ctx.Done():
			}
		}
	}()
	for {
		var err error
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err = <-r.agent.Failed:
		case output := <-r.agent.Requests:
			err = r.fromAgent(ctx, output)
		case input, open := <-inputs:
			if !open {
				return replica.ErrUnavailable
			}
			err = r.toAgent(ctx, input)
		}
		if err != nil {
			return err
		}
	}
}

func (r *agentRun) fromAgent(ctx context.Context, output *executorv1.RunAgentResponse) error {
	if call := output.GetToolRequest(); call != nil {
		if err := r.captureFiles(ctx); err != nil {
			return err
		}
		call.Snapshot = r.req.Snapshot
	}
	return r.stream.Send(output)
}

func (r *agentRun) toAgent(ctx context.Context, input *executorv1.RunAgentRequest) error {
	switch input := input.GetInput().(type) {
	case *executorv1.RunAgentRequest_ModelAnswer:
		return r.answerModel(input.ModelAnswer)
	case *executorv1.RunAgentRequest_ToolAnswer:
		return r.answerTool(ctx, input.ToolAnswer)
	case *executorv1.RunAgentRequest_Save:
		return r.save(ctx, input.Save)
	}
	return status.Error(codes.InvalidArgument, "the agent is running already")
}

func (r *agentRun) answerModel(answer *executorv1.ModelAnswer) error {
	refusal := r.checkCalls(answer)
	switch {
	case refusal != nil && !answer.Side:
		return r.refuseStep(refusal)
	case refusal != nil:
		// No step holds a subagent's call, so nobody can be asked about it.
		why := refusal.GetDenial()
		if why == "" {
			why = "This needs a person's approval, so only the main agent may do it: " + refusal.GetApproval()
		}
		answer.Status, answer.Raw = http.StatusBadRequest, &harnessv1.RawReply{
			ContentType: "application/json", Body: []byte(tool.Args{"error": map[string]any{"type": "invalid_request_error", "message": why}}.JSON()),
		}
	case !answer.Side:
		r.began = time.Now()
	}
	r.agent.AnswerModel(answer)
	return nil
}

func (r *agentRun) refuseStep(refusal *executorv1.StepRefusal) error {
	if err := r.stream.Send(&executorv1.RunAgentResponse{Output: &executorv1.RunAgentResponse_Refusal{Refusal: refusal}}); err != nil {
		return err
	}
	return errRefused
}

// lockAgentsFiles fails if a call has had to replace the workspace under the agent.
func (r *agentRun) lockAgentsFiles(ctx context.Context) error {
	if err := r.filesLock.Acquire(ctx, exclusive); err != nil {
		return err
	}
	if r.files != r.agent.Workspace {
		r.filesLock.Release(exclusive)
		return replica.ErrWorkspaceLost
	}
	return nil
}

func (r *agentRun) answerTool(ctx context.Context, answer *executorv1.ToolAnswer) error {
	// The call may have run elsewhere, or before a restart.
	if left := answer.GetResult().Snapshot; left != nil {
		if err := r.lockAgentsFiles(ctx); err != nil {
			return err
		}
		defer r.filesLock.Release(exclusive)
		if err := r.files.Reset(ctx, *left); err != nil {
			return err
		}
		r.req.Snapshot = *left
	}
	r.agent.AnswerTool(answer)
	return nil
}

// captureFiles moves req.Snapshot on to what the agent has made of the files, or refuses the step.
func (r *agentRun) captureFiles(ctx context.Context) error {
	if err := r.lockAgentsFiles(ctx); err != nil {
		return err
	}
	defer r.filesLock.Release(exclusive)
	r.files.MarkChanged()
	var result harnessv1.ToolResult
	if err := r.capture(ctx, r.req, &checkedCall{policy: r.policy, effect: tool.Workspace}, &result); err != nil {
		return err
	}
	if result.IsError {
		return r.refuseStep(&executorv1.StepRefusal{Position: -1, Reason: &executorv1.StepRefusal_Denial{Denial: strings.TrimSpace(result.Output)}})
	}
	if result.Snapshot != nil {
		r.req.Snapshot, r.changed = *result.Snapshot, append(r.changed, result.FilesChanged...)
	}
	return nil
}

func (r *agentRun) save(ctx context.Context, save *executorv1.SaveAgent) error {
	for _, result := range save.Results {
		if r.agent.Runtime.ReportsCrash(result.Output) {
			return &acp.Error{Message: "The " + r.start.Runtime + " agent lost one of its own processes: " + tool.Head(result.Output, 500), Retry: true}
		}
	}
	refused := newPackages(r.agent.NewPackages(ctx))
	if len(refused) > 0 && r.replica.Workspaces.AsksForPackages() && len(save.Results) > 0 {
		return r.refuseStep(&executorv1.StepRefusal{Position: -1, Reason: &executorv1.StepRefusal_Approval{Approval: refused.Error()}, Packages: refused})
	}
	if err := r.captureFiles(ctx); err != nil {
		return err
	}
	var callIDs []string
	for _, result := range save.Results {
		result.Output = tool.Head(r.clean(result.Output), tool.MaxBytes)
		if result.CallId != "" {
			callIDs = append(callIDs, result.CallId)
		}
		if result.Tool != "" {
			r.observe(&executorv1.CallRequest{Caller: r.req.Caller, Tool: result.Tool, CallId: result.CallId}, result, r.began)
		}
	}
	state, err := r.agent.Save(ctx, callIDs)
	if err != nil {
		return err
	}
	saved := &executorv1.AgentSaved{Results: save.Results, Snapshot: r.req.Snapshot, FilesChanged: r.changed, State: state}
	r.changed = nil
	return r.stream.Send(&executorv1.RunAgentResponse{Output: &executorv1.RunAgentResponse_Saved{Saved: saved}})
}
