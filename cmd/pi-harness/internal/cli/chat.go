package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/chat"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/config"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func chatCommand(a *app) *cobra.Command {
	o := &runOptions{spec: &harnessv1.TaskSpec{Interactive: true}}
	var resume bool
	command := &cobra.Command{
		Use:   `chat ["MESSAGE"]`,
		Short: "Talk with a coding agent in the terminal",
		Long: `Talk with a coding agent that works on a copy of the repository. /apply brings its changes into the
working tree, and /help lists the other commands. The conversation survives leaving, and any crash.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			if a.json || !terminal.IsTerminal(a.stdin) || !a.out.IsTerminal() {
				return usagef("chat needs a terminal: from a script, use `pi-harness run` and `pi-harness steer`")
			}
			o.spec.Limits = o.limits.limits()
			return a.chat(command.Context(), o, resume, cmp.Or(args...))
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.BoolVarP(&resume, "continue", "c", false, "go on with your last conversation in this repository")
	flags.StringVar(&o.source.repo, "repo", "", "the repository's `DIR` (default: the current one)")
	flags.StringVar(&o.source.ref, "ref", "", "start from this `REF` instead of the working tree")
	flags.StringVar(&o.spec.Model, "model", "", "the `NAME` of a configured model")
	flags.StringArrayVar(&o.spec.Acceptance, "accept", nil, "a `COMMAND` that must pass at /finish; repeatable (default: the repository's usual tests)")
	flags.StringArrayVar(&o.spec.Protect, "protect", nil, "a `GLOB` of files that the agent must not change; repeatable")
	flags.StringVar(&o.spec.Pool, "pool", "", "the `NAME` of the executor pool to run on")
	addConfigFlag(flags, &o.config)
	addExtensionFlag(flags, &o.extensions)
	o.limits.add(flags)
	for _, fixedAtTheStart := range []string{"ref", "model", "accept", "protect", "pool"} {
		command.MarkFlagsMutuallyExclusive("continue", fixedAtTheStart)
	}
	return command
}

func (a *app) chat(ctx context.Context, o *runOptions, resume bool, message string) error {
	repo, err := o.source.root(ctx)
	if err != nil {
		return err
	}
	home, err := local.FindHome()
	if err != nil {
		return err
	}
	wanted, err := a.configRequestFor(repo, o)
	if err != nil {
		return err
	}
	wanted.Continues = resume
	if !resume {
		wanted.Check = func(harness *config.Config) error { return o.checkAgainst(ctx, harness, repo) }
	}
	server, release, err := a.connectToWork(ctx, wanted)
	if err != nil {
		return err
	}
	release()
	latest, err := chat.Latest(ctx, server.Client, repo)
	if err != nil {
		return err
	}
	options := chat.Options{
		Client: server.Client, Outages: server.outages, Repository: repo, StateDir: home.Path("chat"),
		Spec: o.spec, FromWorkingTree: o.source.ref == "", Message: message, Explain: plainMessage, Input: a.stdin, Output: a.stdout,
		Submit: func(ctx context.Context, spec *harnessv1.TaskSpec, out *terminal.Printer) (*harnessv1.Task, error) {
			next := *o
			next.spec = spec
			_, task, err := a.printingTo(out).submit(ctx, repo, &next)
			return task, err
		},
		Conclude: func(ctx context.Context, task *harnessv1.Task, out *terminal.Printer) error {
			return (&follower{app: a.printingTo(out), server: server, task: task}).handOver(ctx, repo)
		},
	}
	if resume {
		options.Continue = latest
		if latest == nil {
			return usagef("you have no conversation in %s to continue: start one with `pi-harness chat`", repo)
		}
	}
	if err := cmp.Or(home.Create(), os.MkdirAll(options.StateDir, 0o700)); err != nil {
		return err
	}
	dir, extensions := string(home), wanted.Extensions
	if record, err := home.Running(); err == nil && server.address == "" {
		extensions = record.Settings.Extensions
		if record.Settings.ConfigPath != "" {
			dir = filepath.Dir(record.Settings.ConfigPath)
		}
	}
	options.Library = chat.LoadLibrary(dir, config.FindExtensions(dir, extensions), repo)
	return chat.Run(ctx, options)
}

// printingTo is a with all that it says to a person sent to out.
func (a *app) printingTo(out *terminal.Printer) *app {
	other := *a
	other.out, other.notes = out, out
	return &other
}
