package router

import (
	"context"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/tools/testreport"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/pipeline"
	"github.com/piharness/pi-harness/services/orchestrator/internal/placement"
)

// noSuite is the name by which a task opts out of the suite.
const noSuite = "none"

// chooseSuite gives the plan the repository's usual test command, unless it names a suite or no agent can break one.
func chooseSuite(plan *harnessv1.Plan, spec *harnessv1.TaskSpec, usual string) error {
	writes := slices.ContainsFunc(slices.Collect(maps.Values(plan.GetAgents())), func(agent *harnessv1.Agent) bool { return agent.GetPolicy().GetWrites() })
	switch {
	case plan.GetSuite() == noSuite:
		plan.Suite = ""
	case plan.GetSuite() == "" && (writes || len(plan.GetAcceptance()) == 0):
		plan.Suite = usual
		// A check that runs the same tests serves as the suite, so that they run once.
		for _, check := range plan.GetAcceptance() {
			if testreport.SameTests(check, usual) {
				plan.Suite = check
			}
		}
	}
	if plan.GetSuite() == "" && len(plan.GetAcceptance()) == 0 && spec.GetRequireChecks() {
		return failure.New(failure.Fatal, failure.Configuration,
			"The task has no checks, and the repository has no usual test command. Give one with --accept or --suite.")
	}
	return nil
}

// tryChecks refuses a task whose checks cannot start. The usual test command may fail to, if there are others.
func (j *job) tryChecks(ctx context.Context, plan *harnessv1.Plan, usualSuite bool) (*harnessv1.Baseline, error) {
	request := &executorv1.VerifyRequest{Commands: slices.Clone(plan.GetAcceptance()), Suite: plan.GetSuite(), StartOnly: true}
	for _, invariant := range plan.GetInvariants() {
		request.Commands = append(request.Commands, invariant.GetCommand())
	}
	if len(request.GetCommands()) == 0 && request.GetSuite() == "" {
		return nil, nil
	}
	reply, err := j.verify(ctx, request)
	for _, check := range reply.GetVerification().GetChecks() {
		optional := usualSuite && len(plan.GetAcceptance()) > 0 && !slices.Contains(request.GetCommands(), check.GetCommand())
		if check.GetUnrunnable() && !optional {
			return nil, failure.New(failure.Fatal, "check_unrunnable",
				"The check `%s` cannot start in the sandbox: %s\nInstall what it needs, or give another with --accept. No tokens were spent.",
				check.GetCommand(), machine.Clip(strings.TrimSpace(check.GetOutput()), 500))
		}
	}
	return reply.GetBaseline(), err
}

func (j *job) runBaseline(ctx context.Context) (input, error) {
	reply, err := j.verify(ctx, &executorv1.VerifyRequest{
		Suite: j.start.GetPlan().GetSuite(), BaselineOnly: true, Whole: &executorv1.WholeResult{Baseline: j.baseline},
	})
	return func(p *pipeline.Pipeline) { p.BaselineRan(reply.GetBaseline()) }, err
}

func (j *job) compare(ctx context.Context, e pipeline.Compare) (input, error) {
	reply, err := j.verify(ctx, &executorv1.VerifyRequest{
		Candidates: e.Candidates, Commands: e.Checks, Suite: j.start.GetPlan().GetSuite(), Whole: &executorv1.WholeResult{Checks: e.Checks},
	})
	return func(p *pipeline.Pipeline) { p.Compared(reply.GetComparison()) }, err
}

// verifyTree stops the task if a check cannot work in the sandbox, since no agent can put that right.
func (j *job) verifyTree(ctx context.Context, e pipeline.Verify) (input, error) {
	request := &executorv1.VerifyRequest{Snapshot: e.Snapshot, Since: e.Since, Commands: e.Commands, Suite: e.Suite, Artifacts: e.Artifacts, Conflicts: e.Conflicts}
	verify := j.verify
	if e.Whole {
		request.Whole = &executorv1.WholeResult{Checks: e.Checks, Baseline: j.baseline, Goal: j.spec.GetGoal(), Declared: e.Declared, WantPatch: e.WantPatch}
		if e.Since != "" {
			verify = j.verifyFollowUp
		}
	}
	reply, err := verify(ctx, request)
	for _, check := range reply.GetVerification().GetChecks() {
		if check.GetObstacle() != "" {
			return nil, failure.New(failure.Fatal, "check_unrunnable",
				"The check `%s` cannot pass in the sandbox: %s.\nIt fails the same way without the change. `pi-harness fetch --unverified %s` takes the work as it is.",
				check.GetCommand(), check.GetObstacle(), j.caller.GetTaskId())
		}
	}
	return func(p *pipeline.Pipeline) { p.Verified(e, reply.GetVerification(), reply.GetPatch()) }, err
}

// verifyFollowUp judges a tree twice. Compared with the branch, the agents' edits must break no rule and none of its
// tests. Compared with the base, the branch as a whole gets its verdict.
func (j *job) verifyFollowUp(ctx context.Context, request *executorv1.VerifyRequest) (*executorv1.VerifyResponse, error) {
	var edits *executorv1.VerifyResponse
	if request.GetSnapshot() != request.GetSince() {
		ofEdits := proto.CloneOf(request)
		ofEdits.Whole.Baseline, ofEdits.Whole.WantPatch = "", false
		var err error
		if edits, err = j.verify(ctx, ofEdits); err != nil || !edits.GetVerification().GetPassed() {
			return edits, err
		}
		request.Snapshot = edits.GetVerification().GetSnapshot()
	}
	request.Since, request.Whole.EditsChecked = "", true
	whole, err := j.verify(ctx, request)
	if err != nil || edits == nil {
		return whole, err
	}
	whole.Verification.LeftBehind = edits.GetVerification().GetLeftBehind()
	changed := edits.GetVerification().GetProof().GetChangedTests()
	if proof := whole.GetVerification().GetProof(); proof != nil && len(proof.GetChangedTests()) == 0 && len(changed) > 0 {
		proof.ChangedTests = changed
		proof.Summary += " This follow-up changes tests that the branch had added, such as " + changed[0].GetTest() + "."
	}
	return whole, nil
}

func (j *job) verify(ctx context.Context, request *executorv1.VerifyRequest) (*executorv1.VerifyResponse, error) {
	request.Caller, request.Environment = j.caller, j.environment
	return placement.Ask(ctx, j.Fleet, j.place, placement.Executor.Verify, request)
}
