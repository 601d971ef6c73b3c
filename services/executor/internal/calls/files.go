package calls

import (
	"context"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/tools/breaker"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/redact"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

// lockFiles waits until the call may use the files, and makes them the request's snapshot.
// Unless it fails, the caller gives back that weight of a.filesLock.
func (a *attachment) lockFiles(ctx context.Context, req *executorv1.CallRequest, weight int64) error {
	if weight == shared {
		if err := a.filesLock.Acquire(ctx, shared); err != nil {
			return err
		}
		if a.holds(req.Snapshot) {
			return nil
		}
		a.filesLock.Release(shared)
	} else if full := a.replica.Workspaces.CheckRoom(); full != nil {
		return a.replica.Status(ctx, full)
	}
	if err := a.filesLock.Acquire(ctx, exclusive); err != nil {
		return err
	}
	if weight == exclusive || !a.holds(req.Snapshot) {
		if err := a.restore(ctx, req); err != nil {
			a.filesLock.Release(exclusive)
			return err
		}
	}
	a.filesLock.Release(exclusive - weight)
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
	files, err := a.replica.Workspaces.Open(ctx, workspace.Spec{
		Tenant: req.Caller.Tenant, Task: req.Caller.TaskId, Snapshot: req.Snapshot, Environment: req.Environment,
	})
	if err == nil {
		a.files, a.dirty, a.openFailures = files, false, 0
		redact.AddIncluded(a.masker, files.IncludedSecrets())
		return nil
	}
	// A full disk is waited out, however long it lasts.
	if ctx.Err() == nil && !workspace.IsHostError(err) && failure.Of(err).Class != failure.Resource {
		a.openFailures++
		if a.openFailures >= breaker.Threshold {
			return a.replica.Fatal("the executor cannot restore the workspace: %v", err)
		}
	}
	return a.replica.Status(ctx, err)
}

func (a *attachment) closeFiles() {
	if a.files == nil {
		return
	}
	if err := a.files.Close(); err != nil {
		a.replica.Log.Warn("a workspace was not cleaned up", "error", err)
	}
	a.files = nil
}
