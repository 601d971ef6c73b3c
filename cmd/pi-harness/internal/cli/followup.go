package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/clients/go/repository"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/mcpserver"
	"github.com/piharness/pi-harness/internal/files/checkout"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// followUpOptions are the flags that continue and sync share.
type followUpOptions struct {
	repo, requestID, config string
	limits                  limitFlags
	detach                  bool
}

func (o *followUpOptions) add(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&o.repo, "repo", "", "the repository's `DIR` (default: the one that the task came from)")
	flags.StringVar(&o.requestID, "request-id", "", "asking with the same `ID` again adds nothing")
	flags.BoolVar(&o.detach, "detach", false, "print the task's id and leave it running")
	o.limits.add(flags)
	addConfigFlag(flags, &o.config)
}

func continueCommand(a *app) *cobra.Command {
	var o followUpOptions
	var request harnessv1.ContinueTaskRequest
	command := &cobra.Command{
		Use:   `continue ID "TEXT"`,
		Short: "Ask for more work on a result, as one more commit on its branch",
		Long: `Ask for more work on a result. The coder keeps its conversation and starts from the branch pi-harness/ID as it is now,
with any commits that you have added. The earlier checks still hold.`,
		Example:           `  pi-harness continue ID "Also rename Parse to Decode" --accept "go vet ./..."`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: a.completeTask,
		RunE: func(command *cobra.Command, args []string) error {
			return a.followUp(command.Context(), args[0], &o, func(client *piharness.Client, task *harnessv1.Task, dir string) (*harnessv1.Task, error) {
				request.Text, request.RequestId, request.Limits = args[1], o.requestID, o.limits.limits()
				return repository.Continue(command.Context(), client, task, dir, &request, repository.WithCache(importCache()))
			})
		},
	}
	command.Flags().StringArrayVar(&request.Acceptance, "accept", nil, "another `COMMAND` that must pass from now on; repeatable")
	o.add(command)
	return command
}

func syncCommand(a *app) *cobra.Command {
	var o followUpOptions
	var request harnessv1.SyncTaskRequest
	command := &cobra.Command{
		Use:   "sync ID",
		Short: "Merge the branch that a task started from into its result, and verify again",
		Long: `Merge the branch that a task started from, as it is now, into pi-harness/ID, and verify again.
A clean merge that passes costs no model call. Conflicts and new failures go to a coder.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeTask,
		RunE: func(command *cobra.Command, args []string) error {
			return a.followUp(command.Context(), args[0], &o, func(client *piharness.Client, task *harnessv1.Task, dir string) (*harnessv1.Task, error) {
				request.RequestId, request.Limits = o.requestID, o.limits.limits()
				return repository.Sync(command.Context(), client, task, dir, &request, repository.WithCache(importCache()))
			})
		},
	}
	command.Flags().StringVar(&request.Onto, "onto", "", "merge this `REF` instead, now and in later syncs")
	command.Flags().BoolVar(&request.Rebase, "rebase", false, "replace the task's commits with one on top of the base; refused if people have added commits")
	o.add(command)
	return command
}

// followUp asks for a follow-up and sees it through as run does.
func (a *app) followUp(ctx context.Context, id string, o *followUpOptions, ask mcpserver.Ask) error {
	var seen int64
	var dir string
	o.requestID = cmp.Or(o.requestID, rand.Text())
	server, task, err := a.askFollowUp(ctx, id, o, func(client *piharness.Client, before *harnessv1.Task, found string) (*harnessv1.Task, error) {
		seen, dir = before.GetLastSeq(), found
		return ask(client, before, dir)
	})
	if errors.Is(err, checkout.ErrCannotSync) {
		return exitWith(exitUsage, err)
	}
	if err != nil {
		return err
	}
	if o.detach {
		return a.detach(task)
	}
	// Until the pipeline has read the request, the task still shows its last end.
	task, err = server.await(ctx, task.GetId(), func(now *harnessv1.Task) bool {
		return slices.ContainsFunc(now.GetRevisions(), func(r *harnessv1.Revision) bool { return r.GetRequestId() == o.requestID })
	})
	if err != nil {
		return err
	}
	f := &follower{app: a, server: server, task: task, seq: seen}
	if err := f.drive(ctx, false); err != nil {
		return err
	}
	return f.conclude(ctx, dir)
}

// askFollowUp finds the task and its checkout for ask, with this shell's configuration and keys in force.
func (a *app) askFollowUp(ctx context.Context, id string, o *followUpOptions, ask mcpserver.Ask) (*server, *harnessv1.Task, error) {
	return a.continueTask(ctx, o.config, id, func(server *server, task *harnessv1.Task) (*harnessv1.Task, error) {
		dir := cmp.Or(o.repo, server.ownCheckout(task))
		if dir == "" && hasCommit(ctx, ".", task.GetSpec().GetSource().GetCheckout().GetCommit()) {
			dir = "."
		}
		if dir != "" {
			var err error
			if dir, err = repositoryRoot(ctx, dir); err != nil {
				return nil, err
			}
		}
		return ask(server.Client, task, dir)
	})
}
