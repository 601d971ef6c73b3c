package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func showCommand(a *app) *cobra.Command {
	return a.onTask(&cobra.Command{
		Use:   "show ID",
		Short: "Show a task: its state, handoffs, waits, checks and spending",
	}, func(_ context.Context, _ *server, task *harnessv1.Task, _ []string) error {
		return a.answer(task, func() { render.Task(a.out, task) })
	})
}
