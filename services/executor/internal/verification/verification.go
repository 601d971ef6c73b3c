// Package verification runs checks in fresh workspaces and masks what they print. Package verify decides which
// checks to run and what their results mean.
package verification

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/tool"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/redact"
	"github.com/piharness/pi-harness/services/executor/internal/replica"
	"github.com/piharness/pi-harness/services/executor/internal/verify"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

// Service is safe for concurrent use.
type Service struct {
	replica *replica.Replica
	active  tracker
	// suites holds how each suite went on a starting tree, and trials holds the commands that are known to start.
	suites *lru.Cache[cacheKey, verify.Runs]
	trials *lru.Cache[cacheKey, struct{}]
}

type cacheKey struct{ tenant, request string }

// New returns a service with nothing cached.
func New(r *replica.Replica) *Service {
	s := &Service{replica: r}
	s.suites, _ = lru.New[cacheKey, verify.Runs](256) // fails only for a size below 1
	s.trials, _ = lru.New[cacheKey, struct{}](256)
	return s
}

// Release stops the verifications of a stream, up to the caller's epoch, and waits for them.
func (s *Service) Release(caller *executorv1.Caller) { s.active.release(caller) }

// Verify checks a result, or runs the checks on the starting tree if the request asks for that.
func (s *Service) Verify(ctx context.Context, req *executorv1.VerifyRequest) (*executorv1.VerifyResponse, error) {
	if req.StartOnly || req.BaselineOnly {
		return s.baseline(ctx, req)
	}
	if len(req.Candidates) > 0 {
		return s.withCopies(ctx, req, compare)
	}
	return s.withCopies(ctx, req, s.verifyResult)
}

func compare(ctx context.Context, store snapshot.Store, open verify.Opener, req *executorv1.VerifyRequest) (*executorv1.VerifyResponse, error) {
	comparison, err := verify.Compare(ctx, store, open, req)
	failed := slices.ContainsFunc(comparison.GetCrossTests(), func(cross *harnessv1.CrossTest) bool { return cross.Failed > 0 || cross.NotLoaded })
	return &executorv1.VerifyResponse{Verification: &harnessv1.Verification{Passed: !failed}, Comparison: comparison}, err
}

type verifier func(context.Context, snapshot.Store, verify.Opener, *executorv1.VerifyRequest) (*executorv1.VerifyResponse, error)

// withCopies gives a verifier what it needs to run commands, and masks the secrets in what they printed.
func (s *Service) withCopies(ctx context.Context, req *executorv1.VerifyRequest, run verifier) (*executorv1.VerifyResponse, error) {
	ctx, done := s.replica.UntilDrain(ctx)
	defer done()
	ctx, closed := s.active.begin(ctx, req.Caller)
	defer closed()
	tenant := req.Caller.GetTenant()
	// The slot is taken before any check's clock starts.
	if len(req.Commands) > 0 || req.Suite != "" {
		freeSlot, err := s.replica.Slots.Acquire(ctx, req.Caller.GetPriority())
		if err != nil {
			return nil, s.replica.Status(ctx, err)
		}
		defer freeSlot()
	}
	included, err := s.replica.Workspaces.IncludedSecrets(ctx, tenant, req.Environment)
	if err != nil {
		return nil, s.replica.Status(ctx, err)
	}
	masker := redact.NewMasker(s.replica.Harness)
	redact.AddIncluded(masker, included)
	clean := func(text string) string { return tool.Clean(masker.Mask(text)) }
	open := func(ctx context.Context, snapshot string, trusted bool) (verify.Copy, error) {
		files, err := s.replica.Workspaces.Open(ctx, workspace.Spec{
			Tenant: tenant, Task: req.Caller.GetTaskId(), Snapshot: snapshot, Environment: req.Environment, Verification: true, Untrusted: !trusted,
		})
		if err != nil {
			return nil, err
		}
		return checkCopy{files}, nil
	}
	response, err := run(ctx, s.replica.Store(tenant), open, req)
	if err == nil && !response.Verification.Passed {
		err = s.replica.Workspaces.CheckRoom() // a check that fails on a full disk says nothing of the work
	}
	if err != nil {
		return nil, s.replica.Status(ctx, err)
	}
	for _, check := range response.Verification.Checks {
		check.Output = clean(check.Output)
	}
	if suite := response.Verification.Suite; suite != nil {
		suite.Output = clean(suite.Output)
	}
	for _, candidate := range response.Comparison.GetCandidates() {
		candidate.Patch = clean(candidate.Patch)
	}
	for _, cross := range response.Comparison.GetCrossTests() {
		for i, name := range cross.Failing {
			cross.Failing[i] = clean(name)
		}
	}
	response.Patch = clean(response.Patch)
	explainBrokenSuite(response)
	return response, nil
}

// explainBrokenSuite adds the output to a baseline in which nothing passes. The cause is then seldom in the tests that it names.
func explainBrokenSuite(response *executorv1.VerifyResponse) {
	const mostBytes, mostLines = 1500, 30
	baseline := response.Baseline
	if baseline.GetPassing() > 0 || len(baseline.GetFailing()) == 0 {
		return
	}
	for _, check := range response.Verification.Checks {
		if check.Command == baseline.Suite {
			baseline.Output, _ = tool.End(check.Output, mostBytes, mostLines)
		}
	}
}

func (s *Service) verifyResult(ctx context.Context, store snapshot.Store, open verify.Opener, req *executorv1.VerifyRequest) (*executorv1.VerifyResponse, error) {
	included, err := s.replica.Workspaces.IncludedSecrets(ctx, req.Caller.GetTenant(), req.Environment)
	if err != nil {
		return nil, err
	}
	verification, err := verify.Run(ctx, store, open, req, redact.Undeliverable(s.replica.Harness, included)...)
	if err != nil {
		return nil, err
	}
	response := &executorv1.VerifyResponse{Verification: verification}
	if verification.Passed && req.Whole.GetWantPatch() {
		response.Patch, err = verify.Patch(ctx, store, req.Environment.GetBaseSnapshot(), verification)
	}
	verify.AbridgeChanges(verification)
	return response, err
}

// checkCopy is a workspace as checks use it.
type checkCopy struct{ *workspace.Workspace }

func (c checkCopy) Run(ctx context.Context, command, script string, output io.Writer) (int, error) {
	ended, err := c.Workspace.Run(ctx, workspace.Command{Script: script, Wrapped: command, Output: output})
	var service *workspace.ServiceError
	switch {
	case !c.Intact():
		return 0, replica.ErrWorkspaceLost
	case errors.As(err, &service):
		// The tree under test may be what broke the service, so this is a failed check.
		ended.ExitCode, ended.Note = 1, service.Error()
	case err != nil:
		return 0, err
	}
	if ended.Note != "" {
		_, _ = fmt.Fprintf(output, "\n[%s]\n", ended.Note) // the exit code carries the verdict
	}
	if !ended.OK() {
		return max(1, ended.ExitCode), nil
	}
	return 0, nil
}
