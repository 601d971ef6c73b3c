package router

import (
	"context"
	"fmt"
	"strings"

	"github.com/piharness/pi-harness/internal/core/failure"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/pipeline"
	"github.com/piharness/pi-harness/services/orchestrator/internal/placement"
	"github.com/piharness/pi-harness/services/orchestrator/internal/worker"
)

type (
	input    = func(*pipeline.Pipeline)
	executor = executorv1.ExecutorServiceClient
)

// job is what an effect needs from the pipeline, copied so that it can run beside the driver.
type job struct {
	*worker.Worker
	place       placement.Place
	caller      *executorv1.Caller
	environment *executorv1.Environment
	spec        *harnessv1.TaskSpec
	start       *harnessv1.TaskStart
}

func (d *driver) prepare(effect pipeline.Effect) func(context.Context) (input, error) {
	p := d.pipeline
	j := &job{
		Worker: d.Worker, place: placement.Place{Pool: p.Spec.GetPool(), Key: p.TaskID},
		caller: worker.Caller(d.lease, p.Spec, "", d.span()), environment: worker.Environment(p.Workplace()), spec: p.Spec, start: p.Start,
	}
	return func(ctx context.Context) (input, error) {
		switch e := effect.(type) {
		case pipeline.Prepare:
			return j.begin(ctx)
		case pipeline.Merge:
			return j.merge(ctx, e)
		case pipeline.Verify:
			// Parallel coders' results are verified on as many executors as there are.
			j.place.Key += e.Handoff
			verification, err := j.verify(ctx, &executorv1.VerifyRequest{
				Snapshot: e.Snapshot, Commands: e.Commands, Suite: e.Suite, Artifacts: e.Artifacts, Conflicts: e.Conflicts,
			})
			return func(p *pipeline.Pipeline) { p.Verified(e, verification) }, err
		case pipeline.Push:
			return j.push(ctx, e)
		}
		return nil, fmt.Errorf("no way to perform %T", effect)
	}
}

// begin resolves the plan, and refuses a task that could only waste tokens.
func (j *job) begin(ctx context.Context) (input, error) {
	source, _, err := placement.Do(ctx, j.Fleet, j.place, func(ctx context.Context, e executor) (*executorv1.InspectResponse, error) {
		return e.Inspect(ctx, &executorv1.InspectRequest{Caller: j.caller, Source: j.spec.GetSource()})
	})
	if err != nil {
		return nil, err
	}
	plan, err := j.Harness.Plan(j.spec, source.GetRepositoryConfig())
	if err != nil {
		return nil, failure.New(failure.Fatal, failure.Configuration, "%v", err)
	}
	if len(plan.GetAcceptance()) == 0 && plan.GetSuite() == "" {
		plan.Suite = source.GetTestCommand()
		if plan.GetSuite() == "" && j.spec.GetRequireChecks() {
			return nil, failure.New(failure.Fatal, failure.Configuration,
				"The task has no checks, and the repository has no usual test command. Give one with --accept or --suite.")
		}
	}
	j.environment.BaseSnapshot, j.environment.Setup, j.environment.Services = source.GetSnapshot(), plan.GetSetup(), plan.GetServices()
	if err := j.tryChecks(ctx, source.GetSnapshot(), plan); err != nil {
		return nil, err
	}
	start := &harnessv1.TaskStart{Plan: plan, BaseSnapshot: source.GetSnapshot(), BaseCommit: source.GetCommit()}
	return func(p *pipeline.Pipeline) { p.Prepared(start) }, nil
}

func (j *job) tryChecks(ctx context.Context, snapshot string, plan *harnessv1.Plan) error {
	request := &executorv1.VerifyRequest{Snapshot: snapshot, StartOnly: true}
	request.Commands = append(request.Commands, plan.GetAcceptance()...)
	for _, invariant := range plan.GetInvariants() {
		request.Commands = append(request.Commands, invariant.GetCommand())
	}
	if suite := plan.GetSuite(); suite != "" {
		request.Commands = append(request.Commands, suite)
	}
	if len(request.GetCommands()) == 0 {
		return nil
	}
	verification, err := j.verify(ctx, request)
	for _, check := range verification.GetChecks() {
		if check.GetUnrunnable() {
			return failure.New(failure.Fatal, "check_unrunnable",
				"The check `%s` cannot start in the sandbox: %s\nInstall what it needs, or give another with --accept. No tokens were spent.",
				check.GetCommand(), machine.Clip(strings.TrimSpace(check.GetOutput()), 500))
		}
	}
	return err
}

func (j *job) verify(ctx context.Context, request *executorv1.VerifyRequest) (*harnessv1.Verification, error) {
	request.Caller, request.Environment = j.caller, j.environment
	reply, _, err := placement.Do(ctx, j.Fleet, j.place, func(ctx context.Context, e executor) (*executorv1.VerifyResponse, error) {
		return e.Verify(ctx, request)
	})
	return reply.GetVerification(), err
}

func (j *job) merge(ctx context.Context, merge pipeline.Merge) (input, error) {
	reply, _, err := placement.Do(ctx, j.Fleet, j.place, func(ctx context.Context, e executor) (*executorv1.MergeResponse, error) {
		return e.Merge(ctx, &executorv1.MergeRequest{Caller: j.caller, Base: merge.Base, Ours: merge.Ours, Theirs: merge.Theirs})
	})
	// The list is copied into several events. Verification finds a merge's markers in any file, listed or not.
	const mostListed = 99
	conflicts := reply.GetConflicts()
	if more := len(conflicts) - mostListed; more > 1 {
		conflicts = append(conflicts[:mostListed], fmt.Sprintf("and %d more", more))
	}
	return func(p *pipeline.Pipeline) { p.Merged(merge, reply.GetSnapshot(), conflicts) }, err
}

func (j *job) push(ctx context.Context, push pipeline.Push) (input, error) {
	reply, _, err := placement.Do(ctx, j.Fleet, j.place, func(ctx context.Context, e executor) (*executorv1.PushResponse, error) {
		return e.Push(ctx, &executorv1.PushRequest{
			Caller: j.caller, Remote: j.spec.GetSource().GetGit(), BaseCommit: j.start.GetBaseCommit(),
			BaseSnapshot: j.start.GetBaseSnapshot(), Snapshot: push.Snapshot, Message: j.spec.GetGoal(),
		})
	})
	return func(p *pipeline.Pipeline) {
		p.Pushed(&harnessv1.TaskPush{Branch: reply.GetBranch(), Commit: reply.GetCommit()})
	}, err
}
