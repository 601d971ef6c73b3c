package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/clients/go/repository"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/files/checkout"
	"github.com/piharness/pi-harness/internal/files/git"
	"github.com/piharness/pi-harness/internal/files/taskcommit"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func applyCommand(a *app) *cobra.Command {
	o := &fetchOptions{}
	command := a.onTask(&cobra.Command{
		Use:   "apply ID",
		Short: "Merge a task's result into the working tree",
		Long: `Merge a task's changes into the working tree, around your own edits. Nothing is staged or committed.
If your edits conflict with them, nothing is written.`,
	}, func(ctx context.Context, server *server, task *harnessv1.Task, _ []string) error {
		return a.applyResult(ctx, server, task, o)
	})
	flags := command.Flags()
	addStepFlags(flags, &o.request.Step, &o.request.Session)
	flags.BoolVar(&o.unverified, "unverified", false, "take the newest files of a task that has not succeeded")
	flags.StringVar(&o.repo, "repo", "", "the repository's `DIR` (default: the current one, or else the one that a local task came from)")
	return command
}

func (a *app) applyResult(ctx context.Context, server *server, task *harnessv1.Task, o *fetchOptions) error {
	if err := o.requireFiles(task); err != nil {
		return err
	}
	files, err := server.chooseFiles(ctx, task, o)
	if err != nil {
		return err
	}
	result, err := taskcommit.Describe(ctx, server.Client, task, files.name, files.snapshot)
	if err != nil {
		return err
	}
	// An id from another project must not write its files into whichever repository is the current one.
	if o.repo == "" && !hasCommit(ctx, ".", result.BaseCommit) {
		if o.repo = server.ownCheckout(task); o.repo == "" {
			return exitWith(exitUsage, fmt.Errorf("task %s did not start from a commit of this repository: say where to apply it with --repo DIR", task.GetId()))
		}
	}
	repo, err := repositoryRoot(ctx, o.repo)
	if err != nil {
		return err
	}
	changed, err := checkout.ApplyResult(ctx, repo, server.BlobStore(), result)
	if err != nil {
		return err
	}
	verified := repository.LastDelivered(task).GetVerified() && files.name == task.GetId()
	if !verified && len(changed) > 0 {
		a.notes.Printf("%s\n", terminal.Yellow.Of("These changes are not verified."))
	}
	return a.answer(map[string]any{"repository": repo, "applied": append([]string{}, changed...), "verified": verified}, func() {
		if len(changed) == 0 {
			a.out.Printf("There is nothing to apply in %s.\n", repo)
		} else {
			render.Field(a.out, "Applied", render.Some(changed)+" in "+repo)
		}
	})
}

func hasCommit(ctx context.Context, dir, commit string) bool {
	return commit != "" && git.User(dir).Pipe(ctx, nil, nil, "cat-file", "-e", "--end-of-options", commit+"^{commit}") == nil
}
