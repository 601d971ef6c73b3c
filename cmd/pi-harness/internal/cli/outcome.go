package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// cancelLimit bounds the wait for an interrupted run's task to stop.
const cancelLimit = time.Minute

// setupFailures are the reasons for failing that lie in the set-up and not in the work.
var setupFailures = []string{"configuration", "model_auth", "model_no_quota", "model_unreachable", "check_unrunnable"}

// drive follows a task that this command started. Ctrl-C cancels the task. SIGTERM only leaves it, unless in CI.
func (f *follower) drive(ctx context.Context, ci bool) error {
	err := f.follow(ctx)
	if err == nil || ctx.Err() == nil {
		return err
	}
	if errors.Is(context.Cause(ctx), errTerminated) && !ci {
		return f.leave()
	}
	id := f.task.GetId()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelLimit)
	defer cancel()
	f.out.Status("")
	f.notes.Printf("\nCancelling task %s. Interrupt again to stop waiting.\n", id)
	_, err = f.server.Tasks.CancelTask(ctx, &harnessv1.CancelTaskRequest{Id: id}, grpc.WaitForReady(true))
	if endedFirst := status.Code(err) == codes.FailedPrecondition; err == nil || endedFirst {
		f.noInput, f.patient = true, true
		err = f.follow(ctx)
	}
	if err != nil {
		return exitWith(exitInterrupted, fmt.Errorf("task %s may not have stopped (%s): make sure with `pi-harness cancel %[1]s`", id, plainMessage(err)))
	}
	f.report()
	return exitWith(exitInterrupted, nil)
}

func (f *follower) leave() error {
	f.out.Status("")
	f.notes.Printf("\nTask %s goes on. Follow it again with `pi-harness attach %[1]s`.\n", f.task.GetId())
	return exitWith(exitInterrupted, nil)
}

// report prints how the task ended, unless it never got to work and the error says it all.
func (f *follower) report() {
	f.out.Status("")
	if f.task.GetUsage().GetSteps() > 0 || !slices.Contains(setupFailures, f.task.GetFailure().GetReason()) {
		f.out.Printf("\n")
		render.Report(f.out, f.task)
	}
}

// conclude is handOver, and also fails unless the result is verified, so that `run && git merge` is safe.
func (f *follower) conclude(ctx context.Context, repo string) error {
	if err := f.handOver(ctx, repo); err != nil || f.task.GetResult().GetVerified() {
		return err
	}
	return exitWith(exitNotVerified, nil)
}

// handOver reports an ended task, and leaves its result in repo unless that is empty.
func (f *follower) handOver(ctx context.Context, repo string) error {
	f.report()
	id := f.task.GetId()
	switch failure := f.task.GetFailure(); {
	case f.task.GetState() == harnessv1.TaskState_TASK_STATE_CANCELLED:
		return fmt.Errorf("task %s was cancelled; `pi-harness resume %[1]s` goes on from its last checkpoint", id)
	case slices.Contains(setupFailures, failure.GetReason()):
		return usagef("%s", failure.GetMessage())
	case strings.HasPrefix(failure.GetReason(), "quota_"):
		return fmt.Errorf("%s\n`pi-harness resume %s` goes on, and its --max flags raise the task's limits", failure.GetMessage(), id)
	case f.task.GetState() == harnessv1.TaskState_TASK_STATE_FAILED:
		return fmt.Errorf("%s\n`pi-harness trace %s` shows what happened, and `pi-harness resume %[2]s` goes on from the last checkpoint", failure.GetMessage(), id)
	case repo == "":
		render.Field(f.out, "Next", "pi-harness fetch "+id)
		return nil
	}
	if _, err := f.deliver(ctx, f.server, repo, f.task, delivery{name: id, snapshot: f.task.GetResult().GetVerification().GetSnapshot()}); err != nil {
		return fmt.Errorf("the task succeeded, but its branch was not written: %w\nTry again with `pi-harness fetch %s`", err, id)
	}
	return nil
}
