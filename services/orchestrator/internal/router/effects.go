package router

import (
	"context"
	"fmt"

	"github.com/piharness/pi-harness/internal/core/failure"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/pipeline"
	"github.com/piharness/pi-harness/services/orchestrator/internal/placement"
	"github.com/piharness/pi-harness/services/orchestrator/internal/replica"
)

type input = func(*pipeline.Pipeline)

// job is what an effect needs from the pipeline, copied so that it can run beside the driver.
type job struct {
	*replica.Replica
	place       placement.Place
	caller      *executorv1.Caller
	environment *executorv1.Environment
	spec        *harnessv1.TaskSpec
	start       *harnessv1.TaskStart
	baseline    string
}

func (d *driver) prepare(effect pipeline.Effect) func(context.Context) (input, error) {
	p := d.pipeline
	j := &job{
		Replica: d.Replica, place: placement.Place{Pool: p.Spec.GetPool(), Key: p.TaskID},
		caller: replica.Caller(d.lease, p.Spec, "", d.span()), environment: replica.Environment(p.Workplace()), spec: p.Spec, start: p.Start,
		baseline: p.Baseline().GetSnapshot(),
	}
	return func(ctx context.Context) (input, error) {
		switch e := effect.(type) {
		case pipeline.Prepare:
			return j.begin(ctx)
		case pipeline.Merge:
			return j.merge(ctx, e)
		case pipeline.Verify:
			// Parallel coders' results are verified on as many executors as there are. A whole result goes where the
			// baseline has warmed the caches.
			if !e.Whole {
				j.place.Key += e.Handoff
			}
			return j.verifyTree(ctx, e)
		case pipeline.Compare:
			return j.compare(ctx, e)
		case pipeline.RunBaseline:
			return j.runBaseline(ctx)
		case pipeline.ReadBranch:
			return j.readBranch(ctx, e)
		case pipeline.Push:
			return j.push(ctx, e)
		}
		return nil, fmt.Errorf("no way to perform %T", effect)
	}
}

// begin resolves the plan, and refuses a task that could only waste tokens.
func (j *job) begin(ctx context.Context) (input, error) {
	request := &executorv1.InspectRequest{Caller: j.caller, Source: j.spec.GetSource()}
	source, err := placement.Ask(ctx, j.Fleet, j.place, placement.Executor.Inspect, request)
	if err != nil {
		return nil, err
	}
	plan, err := j.Harness.Plan(j.spec, source.GetRepositoryConfig())
	if err != nil {
		return nil, failure.New(failure.Fatal, failure.Configuration, "%v", err)
	}
	if err := chooseSuite(plan, j.spec, source.GetTestCommand()); err != nil {
		return nil, err
	}
	j.environment.BaseSnapshot, j.environment.Setup, j.environment.Services = source.GetSnapshot(), plan.GetSetup(), plan.GetServices()
	baseline, err := j.tryChecks(ctx, plan, plan.GetSuite() == source.GetTestCommand())
	if err != nil {
		return nil, err
	}
	start := &harnessv1.TaskStart{Plan: plan, BaseSnapshot: source.GetSnapshot(), BaseCommit: source.GetCommit()}
	return func(p *pipeline.Pipeline) { p.Prepared(start, baseline) }, nil
}

func (j *job) merge(ctx context.Context, merge pipeline.Merge) (input, error) {
	request := &executorv1.MergeRequest{Caller: j.caller, Base: merge.Base, Ours: merge.Ours, Theirs: merge.Theirs}
	reply, err := placement.Ask(ctx, j.Fleet, j.place, placement.Executor.Merge, request)
	// The list is copied into several events. Verification finds a merge's markers in any file, listed or not.
	const mostListed = 99
	conflicts := reply.GetConflicts()
	if more := len(conflicts) - mostListed; more > 1 {
		conflicts = append(conflicts[:mostListed], fmt.Sprintf("and %d more", more))
	}
	return func(p *pipeline.Pipeline) { p.Merged(merge, reply.GetSnapshot(), conflicts) }, err
}

func (j *job) readBranch(ctx context.Context, read pipeline.ReadBranch) (input, error) {
	branch, err := placement.Ask(ctx, j.Fleet, j.place, placement.Executor.ReadBranch, &executorv1.ReadBranchRequest{
		Caller: j.caller, Remote: j.spec.GetSource().GetGit(), Revisions: read.Revisions, Kind: read.Kind, Onto: read.Onto,
	})
	return func(p *pipeline.Pipeline) { p.BranchRead(branch) }, err
}

func (j *job) push(ctx context.Context, push pipeline.Push) (input, error) {
	reply, err := placement.Ask(ctx, j.Fleet, j.place, placement.Executor.Push, &executorv1.PushRequest{
		Caller: j.caller, Remote: j.spec.GetSource().GetGit(), BaseCommit: j.start.GetBaseCommit(),
		BaseSnapshot: j.start.GetBaseSnapshot(), Snapshot: push.Snapshot, Message: push.Message, Revisions: push.Revisions,
	})
	if reply.GetMoved() {
		return func(p *pipeline.Pipeline) { p.BranchMoved(push) }, err
	}
	return func(p *pipeline.Pipeline) {
		p.Pushed(&harnessv1.TaskPush{Branch: reply.GetBranch(), Commit: reply.GetCommit()})
	}, err
}
