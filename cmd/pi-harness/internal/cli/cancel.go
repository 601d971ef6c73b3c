package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func cancelCommand(a *app) *cobra.Command {
	return a.onTask(&cobra.Command{
		Use:   "cancel ID",
		Short: "Stop a task, keeping what it has done",
		Long:  "Stop a task, and return once its sessions and their processes have stopped. What it has done is kept, and resume goes on from there.",
	}, func(ctx context.Context, server *server, task *harnessv1.Task, _ []string) error {
		if _, err := server.Tasks.CancelTask(ctx, &harnessv1.CancelTaskRequest{Id: task.GetId()}); err != nil {
			return err
		}
		task, err := server.await(ctx, task.GetId(), func(task *harnessv1.Task) bool { return task.GetState().Ended() })
		if err != nil {
			return err
		}
		if calls := task.GetUnconfirmedCalls(); len(calls) > 0 {
			return a.confirm(task, ". These calls may or may not have taken effect: "+render.Some(calls))
		}
		return a.confirm(task, "")
	})
}
