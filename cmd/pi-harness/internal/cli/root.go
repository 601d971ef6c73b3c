// Package cli is the pi-harness command line.
//
// Each command has a file of its own and a line in commands. A command prints through its app, so that
// untrusted text stays text and, under --json, standard output holds nothing but JSON.
package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/platform/version"
)

// commands lists every command under its heading in the help.
var commands = []struct {
	heading string
	build   []func(*app) *cobra.Command
}{
	{"Start:", []func(*app) *cobra.Command{
		demoCommand,
		initCommand,
		runCommand,
		chatCommand,
	}},
	{"Look at tasks:", []func(*app) *cobra.Command{
		listCommand,
		showCommand,
		attachCommand,
		watchCommand,
		eventsCommand,
		traceCommand,
		diffCommand,
		fetchCommand,
		applyCommand,
		exportCommand,
		statsCommand,
		consoleCommand,
	}},
	{"Control tasks:", []func(*app) *cobra.Command{
		steerCommand,
		approveCommand,
		rejectCommand,
		pauseCommand,
		resumeCommand,
		cancelCommand,
		continueCommand,
		syncCommand,
		forkCommand,
		deleteCommand,
	}},
	{"Measure:", []func(*app) *cobra.Command{
		evalCommand,
		differentialCommand,
	}},
	{"Operate:", []func(*app) *cobra.Command{
		serveCommand,
		serverCommand,
		desktopCommand,
		workerCommand,
		mcpCommand,
		validateCommand,
		doctorCommand,
		tokenCommand,
		credentialsCommand,
		backupCommand,
		restoreCommand,
		storageCommand,
		pruneCommand,
		contractCommand,
		extensionCommand,
	}},
}

// Main runs one command line and returns its exit status.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, out: terminal.NewPrinter(stdout), notes: terminal.NewPrinter(stderr)}
	defer a.close()
	root := rootCommand(a)
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	ctx, stop := interruptible(context.Background())
	defer stop()
	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		err = a.out.Err()
	case !a.parsed:
		err = usagef("%w\nSee `%s --help`.", err, command.CommandPath())
	case ctx.Err() != nil && !hasExitStatus(err):
		err = exitWith(exitInterrupted, nil)
	}
	return a.explain(err)
}

func rootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "pi-harness",
		Short: "Run coding agents that survive any crash and deliver only verified work",
		Long: `Pi-Harness runs coding agents that survive any crash and deliver only verified work.

Commands use the server at PI_HARNESS_SERVER, with PI_HARNESS_TOKEN. Without it they use the local
server of the data folder PI_HARNESS_HOME, and start it if need be.`,
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			if err := command.ValidateRequiredFlags(); err != nil {
				return err
			}
			if err := command.ValidateFlagGroups(); err != nil {
				return err
			}
			a.parsed = true
			if a.json {
				a.out = a.notes
			}
			return nil
		},
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON on standard output, and anything else on standard error")
	for _, group := range commands {
		root.AddGroup(&cobra.Group{ID: group.heading, Title: group.heading})
		for _, build := range group.build {
			command := build(a)
			command.GroupID = group.heading
			root.AddCommand(command)
		}
	}
	return root
}

// parent makes a command that only holds others.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() }}
	command.AddCommand(children...)
	return command
}
