package server

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/tool"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/verify"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

// Verify implements ExecutorService.
func (s *Server) Verify(ctx context.Context, req *executorv1.VerifyRequest) (*executorv1.VerifyResponse, error) {
	if req.StartOnly || req.BaselineOnly {
		return s.baseline(ctx, req)
	}
	return s.withCopies(ctx, req, s.verifyResult)
}

type verifier func(context.Context, snapshot.Store, verify.Opener, *executorv1.VerifyRequest) (*executorv1.VerifyResponse, error)

// withCopies gives a verifier what it needs to run commands, and masks the secrets in what they printed.
func (s *Server) withCopies(ctx context.Context, req *executorv1.VerifyRequest, run verifier) (*executorv1.VerifyResponse, error) {
	ctx, done := s.untilDrain(ctx)
	defer done()
	ctx, closed := s.checking.begin(ctx, req.Caller)
	defer closed()
	tenant := req.Caller.GetTenant()
	// The slot is taken before any check's clock starts.
	if len(req.Commands) > 0 || req.Suite != "" {
		freeSlot, err := s.slots.Acquire(ctx, req.Caller.GetPriority())
		if err != nil {
			return nil, s.toStatus(ctx, err)
		}
		defer freeSlot()
	}
	included, err := s.workspaces.IncludedSecrets(ctx, tenant, req.Environment)
	if err != nil {
		return nil, s.toStatus(ctx, err)
	}
	masker := newMasker(s.Harness)
	maskIncluded(masker, included)
	clean := func(text string) string { return tool.Clean(masker.Mask(text)) }
	open := func(ctx context.Context, snapshot string, trusted bool) (verify.Copy, error) {
		files, err := s.workspaces.Open(ctx, workspace.Spec{
			Tenant: tenant, Task: req.Caller.GetTaskId(), Snapshot: snapshot, Environment: req.Environment, Verification: true, Untrusted: !trusted,
		})
		if err != nil {
			return nil, err
		}
		return checkCopy{files}, nil
	}
	response, err := run(ctx, s.store(tenant), open, req)
	if err == nil && !response.Verification.Passed {
		err = s.workspaces.CheckRoom() // a check that fails on a full disk says nothing of the work
	}
	if err != nil {
		return nil, s.toStatus(ctx, err)
	}
	for _, check := range response.Verification.Checks {
		check.Output = clean(check.Output)
	}
	if suite := response.Verification.Suite; suite != nil {
		suite.Output = clean(suite.Output)
	}
	response.Patch = clean(response.Patch)
	return response, nil
}

func (s *Server) verifyResult(ctx context.Context, store snapshot.Store, open verify.Opener, req *executorv1.VerifyRequest) (*executorv1.VerifyResponse, error) {
	included, err := s.workspaces.IncludedSecrets(ctx, req.Caller.GetTenant(), req.Environment)
	if err != nil {
		return nil, err
	}
	verification, err := verify.Run(ctx, store, open, req, undeliverable(s.Harness, included)...)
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

func (c checkCopy) Run(ctx context.Context, command string, output io.Writer) (int, error) {
	ended, err := c.Workspace.Run(ctx, workspace.Command{Script: command, Output: output})
	var service *workspace.ServiceError
	switch {
	case !c.Intact():
		return 0, errWiped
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

// Merge implements ExecutorService.
func (s *Server) Merge(ctx context.Context, req *executorv1.MergeRequest) (*executorv1.MergeResponse, error) {
	merged, conflicts, err := snapshot.Merge(ctx, s.store(req.Caller.GetTenant()), req.Base, req.Ours, req.Theirs)
	if err == nil && req.PreferTheirs && len(conflicts) > 0 {
		merged, err = snapshot.PreferTheirs(ctx, s.store(req.Caller.GetTenant()), req.Ours, req.Theirs, merged, conflicts)
	}
	if err != nil {
		return nil, s.toStatus(ctx, err)
	}
	return &executorv1.MergeResponse{Snapshot: merged, Conflicts: conflicts}, nil
}
