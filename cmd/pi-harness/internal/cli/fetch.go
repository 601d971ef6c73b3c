package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/clients/go/repository"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/files/checkout"
	"github.com/piharness/pi-harness/internal/files/taskcommit"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

type fetchOptions struct {
	request             harnessv1.GetDiffRequest
	repo, patch, bundle string
	unverified          bool
}

func fetchCommand(a *app) *cobra.Command {
	o := &fetchOptions{}
	command := a.onTask(&cobra.Command{
		Use:   "fetch ID",
		Short: "Put a task's result on the branch pi-harness/ID, or in a patch or a bundle",
		Long: `Put a task's result on the branch pi-harness/ID. The working tree stays as it is, unless that branch is checked out.
Files that no check has passed, from --step or --unverified, go on a branch whose name says so.`,
	}, func(ctx context.Context, server *server, task *harnessv1.Task, _ []string) error {
		return a.fetch(ctx, server, task, o)
	})
	flags := command.Flags()
	addStepFlags(flags, &o.request.Step, &o.request.Session)
	flags.Int32Var(&o.request.Attempt, "attempt", 0, "take the files of attempt `N`, whether or not it won")
	flags.BoolVar(&o.unverified, "unverified", false, "take the newest files of a task that has not succeeded")
	flags.StringVar(&o.repo, "repo", "", "the repository's `DIR` (default: the one that a local task came from, or else the current one)")
	flags.StringVar(&o.patch, "patch", "", "write a patch to `FILE` instead")
	flags.StringVar(&o.bundle, "bundle", "", "write a git bundle to `FILE` instead")
	command.MarkFlagsMutuallyExclusive("patch", "bundle")
	command.MarkFlagsMutuallyExclusive("attempt", "step")
	command.MarkFlagsMutuallyExclusive("attempt", "session")
	return command
}

// requireFiles points the request at a task, and fails if that has no result and no other files were asked for.
func (o *fetchOptions) requireFiles(task *harnessv1.Task) error {
	o.request.Id = task.GetId()
	if repository.LastDelivered(task) == nil && o.request.GetStep() == 0 && o.request.GetAttempt() == 0 && !o.unverified {
		return fmt.Errorf("task %s is %s and has no result: take its newest files with --unverified, or a step's with --step N", task.GetId(), render.State(task.GetState()).Text)
	}
	return nil
}

func (a *app) fetch(ctx context.Context, server *server, task *harnessv1.Task, o *fetchOptions) error {
	if err := o.requireFiles(task); err != nil {
		return err
	}
	if o.patch != "" && task.GetResult() == nil && o.request.GetStep() == 0 && o.request.GetAttempt() == 0 && !o.unverified {
		return fmt.Errorf("task %s has a follow-up that has not succeeded: fetch its last result as a branch, or its newest files with --unverified", task.GetId())
	}
	if o.patch == "-" {
		return a.printPatch(ctx, server, &o.request)
	}
	if o.patch != "" {
		if err := writeFile(o.patch, func(out io.Writer) error { return repository.WritePatch(ctx, server.Client, &o.request, out) }); err != nil {
			return err
		}
		return a.answer(map[string]string{"patch": o.patch}, func() { render.Field(a.out, "Patch", o.patch) })
	}

	files, err := server.chooseFiles(ctx, task, o)
	if err != nil {
		return err
	}
	if o.repo == "" {
		o.repo = server.ownCheckout(task)
	}
	repo, err := repositoryRoot(ctx, o.repo)
	if o.bundle != "" {
		// A bundle can do without a repository.
		return a.bundle(ctx, server, repo, task, files, o.bundle)
	}
	if err != nil {
		return err
	}
	branch, err := a.deliver(ctx, server, repo, task, files)
	if err != nil {
		return err
	}
	return a.answer(map[string]string{"repository": repo, "branch": branch.Name, "commit": branch.Commit}, func() {})
}

// delivery is some of a task's files and the name that their branch ends in, or else one of its attempts.
type delivery struct {
	name, snapshot string
	attempt        int32
}

func (d delivery) commit(ctx context.Context, server *server, task *harnessv1.Task) (checkout.Result, error) {
	if d.attempt != 0 {
		return taskcommit.DescribeAttempt(ctx, server.Client, task, d.attempt)
	}
	return taskcommit.Describe(ctx, server.Client, task, d.name, d.snapshot)
}

func (s *server) chooseFiles(ctx context.Context, task *harnessv1.Task, o *fetchOptions) (delivery, error) {
	request := &o.request
	if request.GetAttempt() != 0 {
		return delivery{attempt: request.GetAttempt()}, nil
	}
	if last := repository.LastDelivered(task); last != nil && request.GetStep() == 0 && (task.GetResult() != nil || !o.unverified) {
		return delivery{name: task.GetId(), snapshot: last.GetSnapshot()}, nil
	}
	request.SummaryOnly = true
	diff, err := s.Tasks.GetDiff(ctx, request)
	name := fmt.Sprintf("%s-step-%d", task.GetId(), request.GetStep())
	if request.GetStep() == 0 {
		name = fmt.Sprintf("%s-unverified-%.8s", task.GetId(), diff.GetSnapshot())
	} else if request.GetSession() != "" {
		name += "-" + request.GetSession()
	}
	return delivery{name: name, snapshot: diff.GetSnapshot()}, err
}

// ownCheckout is the folder that a task came from, if the local server says so and it is still there.
// Another server's word is not enough to write to a folder.
func (s *server) ownCheckout(task *harnessv1.Task) string {
	path := task.GetSpec().GetSource().GetLocal().GetPath()
	if _, err := os.Stat(path); err != nil || s.address != "" {
		return ""
	}
	return path
}

func (a *app) deliver(ctx context.Context, server *server, repo string, task *harnessv1.Task, files delivery) (checkout.Branch, error) {
	result, err := files.commit(ctx, server, task)
	if err != nil {
		return checkout.Branch{}, err
	}
	branch, err := checkout.Deliver(ctx, repo, server.BlobStore(), result)
	if err != nil {
		return branch, err
	}
	render.Field(a.out, "Branch", fmt.Sprintf("%s (%.12s) in %s", branch.Name, branch.Commit, repo))
	if branch.Unrelated {
		a.notes.Printf("%s\n", terminal.Yellow.Of("This repository lacks the commit that the task started from, so the branch shares no history with it."))
	}
	return branch, nil
}

func (a *app) bundle(ctx context.Context, server *server, repo string, task *harnessv1.Task, files delivery, file string) error {
	result, err := files.commit(ctx, server, task)
	if err != nil {
		return err
	}
	if file, err = filepath.Abs(file); err != nil {
		return err
	}
	if err := checkout.Bundle(ctx, repo, server.BlobStore(), result, file); err != nil {
		return err
	}
	return a.answer(map[string]string{"bundle": file}, func() { render.Field(a.out, "Bundle", file) })
}
