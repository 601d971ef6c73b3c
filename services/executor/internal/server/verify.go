package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/verify"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

// Verify implements ExecutorService.
func (s *Server) Verify(ctx context.Context, req *executorv1.VerifyRequest) (*executorv1.VerifyResponse, error) {
	if req.StartOnly {
		return s.tryOnce(ctx, req)
	}
	return s.verify(ctx, req)
}

func (s *Server) verify(ctx context.Context, req *executorv1.VerifyRequest) (*executorv1.VerifyResponse, error) {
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
	open := func(ctx context.Context, snapshot string) (verify.Copy, error) {
		files, err := s.workspaces.Open(ctx, workspace.Spec{
			Tenant: tenant, Task: req.Caller.GetTaskId(), Snapshot: snapshot, Environment: req.Environment, Verification: true,
		})
		if err != nil {
			return nil, err
		}
		return checkCopy{files}, nil
	}
	s.warmBuildCache(ctx, req, open)
	verification, err := verify.Run(ctx, s.store(tenant), open, req)
	if err != nil {
		return nil, s.toStatus(ctx, err)
	}
	verify.AbridgeChanges(verification)
	for _, check := range verification.Checks {
		check.Output = s.clean(check.Output)
	}
	if suite := verification.Suite; suite != nil {
		suite.Output = s.clean(suite.Output)
	}
	return &executorv1.VerifyResponse{Verification: verification}, nil
}

// warmBuildCache runs a Go repository's checks once on its starting tree, which alone may fill the build cache that
// sessions and checks start from. Without it every round would compile the standard library and all dependencies anew.
// A suite needs no help, since it runs on the starting tree anyway.
func (s *Server) warmBuildCache(ctx context.Context, req *executorv1.VerifyRequest, open verify.Opener) {
	const longest = 3 * time.Minute
	tenant, base := req.Caller.GetTenant(), req.Environment.GetBaseSnapshot()
	if req.StartOnly || len(req.Commands) == 0 || req.Suite != "" || req.Snapshot == base {
		return
	}
	if _, err := snapshot.ReadFile(ctx, s.store(tenant), base, "go.mod", 1<<20); err != nil {
		return
	}
	// Only speed depends on this, so its outcome does not matter.
	_, _ = s.warmed.get(tenant, cmp.Or(req.Environment.GetLocal().GetPath(), req.Caller.GetTaskId()), func() (struct{}, error) {
		bounded, cancel := context.WithTimeout(ctx, longest)
		defer cancel()
		_, _ = verify.Run(bounded, s.store(tenant), open, &executorv1.VerifyRequest{Environment: req.Environment, Snapshot: base, Commands: req.Commands})
		return struct{}{}, ctx.Err()
	})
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
	if err != nil {
		return nil, s.toStatus(ctx, err)
	}
	return &executorv1.MergeResponse{Snapshot: merged, Conflicts: conflicts}, nil
}
