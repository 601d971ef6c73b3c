package server

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/breaker"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

// takeTurn waits until the call may use the files, and makes them the request's snapshot.
// Unless it fails, the caller gives back that weight of a.turn.
func (a *attachment) takeTurn(ctx context.Context, req *executorv1.CallRequest, weight int64) error {
	if weight == shared {
		if err := a.turn.Acquire(ctx, shared); err != nil {
			return err
		}
		if a.holds(req.Snapshot) {
			return nil
		}
		a.turn.Release(shared)
	} else if full := a.workspaces.CheckRoom(); full != nil {
		return a.toStatus(ctx, full)
	}
	if err := a.turn.Acquire(ctx, alone); err != nil {
		return err
	}
	if weight == alone || !a.holds(req.Snapshot) {
		if err := a.restore(ctx, req); err != nil {
			a.turn.Release(alone)
			return err
		}
	}
	a.turn.Release(alone - weight)
	return nil
}

func (a *attachment) holds(snapshot string) bool {
	return a.files != nil && !a.dirty && a.files.Snapshot() == snapshot && a.files.Intact()
}

// restore resets the workspace, or opens a new one if there is none or it is damaged.
func (a *attachment) restore(ctx context.Context, req *executorv1.CallRequest) error {
	if a.files != nil && a.files.Intact() && a.files.Reset(ctx, req.Snapshot) == nil {
		a.dirty = false
		return nil
	}
	a.closeFiles()
	files, err := a.workspaces.Open(ctx, workspace.Spec{
		Tenant: req.Caller.Tenant, Task: req.Caller.TaskId, Snapshot: req.Snapshot, Environment: req.Environment,
	})
	if err == nil {
		a.files, a.dirty, a.openFailures = files, false, 0
		maskIncluded(a.masker, files.IncludedSecrets())
		return nil
	}
	// A full disk is waited out, however long it lasts.
	if ctx.Err() == nil && !workspace.IsMachineTrouble(err) && failure.Of(err).Class != failure.Resource {
		if a.openFailures++; a.openFailures >= breaker.Threshold {
			return a.fatal("the executor cannot restore the workspace: %v", err)
		}
	}
	return a.toStatus(ctx, err)
}

func (a *attachment) closeFiles() {
	if a.files == nil {
		return
	}
	if err := a.files.Close(); err != nil {
		a.Log.Warn("a workspace was not cleaned up", "error", err)
	}
	a.files = nil
}

// endsTask reports whether an error needs the user or the operator, so that neither a retry nor the model can help.
func endsTask(err error) bool {
	var unavailable *sandbox.UnavailableError
	var setup *workspace.SetupError
	code := status.Code(err)
	return errors.As(err, &unavailable) || errors.As(err, &setup) || errors.Is(err, snapshot.ErrInvalid) ||
		errors.Is(err, snapshot.ErrTooLarge) || errors.Is(err, workspace.ErrTooLarge) ||
		code == codes.NotFound || code == codes.InvalidArgument || code == codes.FailedPrecondition
}

// toStatus gives an error the code that tells the caller what to do about it.
func (s *Server) toStatus(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return stopped(context.Cause(ctx))
	case endsTask(err):
		return s.fatal("%s", status.Convert(err).Message())
	}
	s.Log.Warn("a request failed and can be tried again", "error", err)
	return failure.New(failure.Transient, failure.ExecutorFault, "executor %s: %s", s.Name, s.clean(status.Convert(err).Message())).Status()
}
