package cli

import (
	"context"

	"github.com/spf13/cobra"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func attachCommand(a *app) *cobra.Command {
	return a.onTask(&cobra.Command{
		Use:   "attach ID",
		Short: "Follow a task from its start until it ends",
		Long:  "Follow a task from its start until it ends. Ctrl-C leaves it running. The exit status is that of run.",
	}, func(ctx context.Context, server *server, task *harnessv1.Task, _ []string) error {
		f := &follower{app: a, server: server, task: task}
		if err := f.follow(ctx); ctx.Err() != nil {
			return f.leave()
		} else if err != nil {
			return err
		}
		return f.conclude(ctx, "")
	})
}
