package cli

import (
	"context"

	"github.com/spf13/cobra"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func deleteCommand(a *app) *cobra.Command {
	return a.onTask(&cobra.Command{
		Use:   "delete ID",
		Short: "Delete a task that has ended, with its journal; its branch stays",
	}, func(ctx context.Context, server *server, task *harnessv1.Task, _ []string) error {
		if _, err := server.Tasks.DeleteTask(ctx, &harnessv1.DeleteTaskRequest{Id: task.GetId()}); err != nil {
			return err
		}
		return a.answer(map[string]string{"deleted": task.GetId()}, func() { a.out.Printf("Deleted task %s.\n", task.GetId()) })
	})
}
