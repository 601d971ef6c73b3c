package cli

import (
	"context"

	"github.com/spf13/cobra"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func pauseCommand(a *app) *cobra.Command {
	var wait bool
	command := a.onTask(&cobra.Command{
		Use:   "pause ID",
		Short: "Pause a task once its current steps have finished",
	}, func(ctx context.Context, server *server, task *harnessv1.Task, _ []string) error {
		task, err := server.Tasks.PauseTask(ctx, &harnessv1.PauseTaskRequest{Id: task.GetId()})
		if err == nil && wait {
			task, err = server.await(ctx, task.GetId(), atRest)
		}
		if err != nil {
			return err
		}
		if !atRest(task) {
			return a.confirm(task, ", and will pause when its current steps have finished")
		}
		return a.confirm(task, "")
	})
	command.Flags().BoolVar(&wait, "wait", false, "return only once it has paused")
	return command
}

func atRest(task *harnessv1.Task) bool {
	return task.GetState().Ended() || task.GetState() == harnessv1.TaskState_TASK_STATE_PAUSED
}
