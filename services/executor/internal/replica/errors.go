package replica

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	"github.com/piharness/pi-harness/internal/tools/tool"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

// Why a call was stopped.
var (
	ErrReleased   = errors.New("its session was stopped")
	ErrSuperseded = errors.New("its session moved on without it")
	ErrExpired    = errors.New("its executor was given up for dead")
	ErrDraining   = errors.New("its executor is stopping")
)

// Errors after which the caller should try again.
var (
	ErrUnavailable   = status.Error(codes.Unavailable, "this executor is starting or stopping")
	ErrWorkspaceLost = failure.New(failure.Transient, failure.ExecutorFault, "the executor lost the workspace during the call").Status()
)

// Stopped returns the gRPC error of a call that was stopped for this cause.
func Stopped(cause error) error {
	code := codes.Unavailable
	if errors.Is(cause, ErrSuperseded) {
		code = codes.Aborted
	}
	return status.Errorf(code, "the call was stopped: %v", cause)
}

// EndsTask reports whether an error needs the user or the operator, so that neither a retry nor the model can help.
func EndsTask(err error) bool {
	var unavailable *sandbox.UnavailableError
	var setup *workspace.SetupError
	code := status.Code(err)
	return errors.As(err, &unavailable) || errors.As(err, &setup) || errors.Is(err, snapshot.ErrInvalid) ||
		errors.Is(err, snapshot.ErrTooLarge) || errors.Is(err, workspace.ErrTooLarge) ||
		code == codes.NotFound || code == codes.InvalidArgument || code == codes.FailedPrecondition
}

// Status gives an error the code that tells the caller what to do about it.
func (r *Replica) Status(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return Stopped(context.Cause(ctx))
	case EndsTask(err):
		return r.Fatal("%s", status.Convert(err).Message())
	}
	r.Log.Warn("a request failed and can be tried again", "error", err)
	return failure.New(failure.Transient, failure.ExecutorFault, "executor %s: %s", r.Name, r.Clean(status.Convert(err).Message())).Status()
}

// Fatal returns the error that ends a task with a message for its user.
func (r *Replica) Fatal(format string, a ...any) error {
	return status.Error(codes.FailedPrecondition, r.Clean(fmt.Sprintf(format, a...)))
}

// Clean masks secrets and repairs invalid text. Text from a tool or a repository passes through it before it leaves.
func (r *Replica) Clean(text string) string { return tool.Clean(r.masker.Mask(text)) }
