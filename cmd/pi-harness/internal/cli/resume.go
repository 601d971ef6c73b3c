package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func resumeCommand(a *app) *cobra.Command {
	var (
		limits limitFlags
		config string
		attach bool
	)
	command := &cobra.Command{
		Use:               "resume ID",
		Short:             "Continue a paused, failed or cancelled task from its last checkpoint",
		Example:           "  pi-harness resume ID --max-tokens 40000000 --attach",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeTask,
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			var seen int64
			server, task, err := a.continueTask(ctx, config, args[0], func(server *server, before *harnessv1.Task) (*harnessv1.Task, error) {
				seen = before.GetLastSeq()
				task, err := server.Tasks.ResumeTask(ctx, &harnessv1.ResumeTaskRequest{Id: before.GetId(), Limits: limits.limits()})
				if err != nil {
					return nil, err
				}
				return server.settle(ctx, task, func(now *harnessv1.Task) bool { return !atRest(now) || now.GetLastSeq() > seen }), nil
			})
			if err != nil {
				return err
			}
			if !attach {
				return a.confirm(task, "")
			}
			return a.seeThrough(ctx, server, task, seen)
		},
	}
	limits.add(command.Flags())
	addConfigFlag(command.Flags(), &config)
	command.Flags().BoolVar(&attach, "attach", false, "follow it and leave its branch, as run does")
	return command
}

// continueTask sets agents to work on an existing task, with this shell's configuration and keys in force.
func (a *app) continueTask(ctx context.Context, configFlag, id string, start func(*server, *harnessv1.Task) (*harnessv1.Task, error)) (*server, *harnessv1.Task, error) {
	server, release, err := a.connectToWork(ctx, local.ConfigRequest{Continues: true, ConfigFlag: configFlag})
	if err != nil {
		return nil, nil, err
	}
	defer release()
	task, err := server.findTask(ctx, id)
	if err == nil {
		task, err = start(server, task)
	}
	return server, task, err
}

// seeThrough follows a task from an event on as run does, and leaves its branch where it came from.
func (a *app) seeThrough(ctx context.Context, server *server, task *harnessv1.Task, afterSeq int64) error {
	f := &follower{app: a, server: server, task: task, seq: afterSeq}
	if err := f.drive(ctx, false); err != nil {
		return err
	}
	return f.conclude(ctx, server.ownCheckout(task))
}
