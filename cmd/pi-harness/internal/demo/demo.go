// Package demo shows a task surviving a crash, with no key and nothing but git and a shell.
//
// Only the model is scripted. The demo runs this program's own `run` command on a sample repository, in a
// temporary data folder, and kills the server in the middle of a command. It checks what it then claims.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/scripted"
)

const goal = "Make slugify.sh handle punctuation, so that its tests pass, and note it in the changelog"

// Options say how to run the demo.
type Options struct {
	// Out gets the story.
	Out io.Writer
	// Keep leaves the repository and the data folder behind.
	Keep bool
}

type demo struct {
	Options
	out  *terminal.Printer
	home local.Home
	repo string
	env  []string
}

// Run plays the demo. However it ends, it leaves no process behind.
func Run(ctx context.Context, options Options) (err error) {
	// A closed terminal or pipe, or a second Ctrl-C, must not skip the clean-up.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	dir, err := os.MkdirTemp("", "pi-harness-demo-")
	if err != nil {
		return err
	}
	d := &demo{Options: options, out: terminal.NewPrinter(options.Out), home: local.Home(filepath.Join(dir, "data")), repo: filepath.Join(dir, "slugify")}
	d.env = environment(d.home)
	defer func() {
		_, stopErr := d.home.Stop(context.WithoutCancel(ctx))
		err = errors.Join(err, stopErr)
		if d.Keep {
			d.say("Kept " + d.repo + ". Look around with " + local.HomeVariable + "=" + string(d.home) + " pi-harness list")
		} else if stopErr == nil {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}()

	var asked scripted.Recorder
	model, err := scripted.Start(script(), scripted.Record(&asked))
	if err != nil {
		return err
	}
	defer model.Close()
	if err := errors.Join(d.home.Create(), d.createRepository(ctx)); err != nil {
		return err
	}
	if err := os.WriteFile(d.home.ConfigPath(), []byte(model.Config(scripted.Chat)), 0o600); err != nil {
		return err
	}
	d.say("The model in this demo is scripted: its replies are canned, so it needs no key.\n" +
		"Everything else is real: the four services, Postgres, the sandbox, the tools and the tests.")
	if err := d.runWithCrash(ctx); err != nil {
		return err
	}
	return d.showResult(ctx, repeats(asked.Requests()))
}

// environment keeps the user's own server, keys and git settings out of the demo.
func environment(home local.Home) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "PI_HARNESS_") || strings.HasPrefix(entry, "GIT_")
	})
	return append(env, local.HomeVariable+"="+string(home), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=Pi-Harness demo", "GIT_AUTHOR_EMAIL=demo@pi-harness.invalid",
		"GIT_COMMITTER_NAME=Pi-Harness demo", "GIT_COMMITTER_EMAIL=demo@pi-harness.invalid")
}

func (d *demo) runWithCrash(ctx context.Context) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	d.out.Printf("$ pi-harness run \"%s\" --accept \"sh test.sh\" --protect test.sh\n\n", goal)
	run := exec.CommandContext(ctx, program, "run", goal, "--accept", "sh test.sh", "--protect", "test.sh")
	run.Dir, run.Env, run.Stdout, run.Stderr = d.repo, d.env, d.Out, d.Out
	// In a group of its own, it gets a Ctrl-C once, from here.
	run.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	run.Cancel, run.WaitDelay = func() error { return run.Process.Signal(os.Interrupt) }, 15*time.Second

	watching, stopWatching := context.WithCancel(ctx)
	crashed := make(chan error, 1)
	go func() { crashed <- d.crashInMidCommand(watching) }()
	err = run.Run()
	stopWatching()
	if crashErr := <-crashed; err == nil && crashErr != nil {
		return fmt.Errorf("the demo did not get to kill the server: %w", crashErr)
	}
	if run.ProcessState.ExitCode() > 0 {
		return fmt.Errorf("the demo's task did not succeed (%w): `pi-harness doctor` checks this machine", err)
	}
	return err
}

func (d *demo) showResult(ctx context.Context, repeats int) error {
	branch, err := d.git(ctx, "for-each-ref", "--format=%(refname:short)", "refs/heads/pi-harness")
	if err != nil {
		return err
	}
	branch = strings.TrimSpace(branch)
	patch, err := d.git(ctx, "diff", "--no-color", "main", branch)
	if err != nil {
		return err
	}
	d.out.Printf("\n$ git diff main %s\n", branch)
	d.out.Patch(patch)

	if entries := strings.Count(patch, changelogEntry); entries != 1 || repeats != 0 {
		return fmt.Errorf("the crash left a mark: the changelog has the entry %d times, and the model was asked %d things again", entries, repeats)
	}
	d.say("The server was killed in the middle of appending to the changelog. The branch has that line once,\n" +
		"the model was asked nothing twice, and the coder's false claim of success was caught by the tests.\n\n" +
		"Next, in a repository of your own, with ANTHROPIC_API_KEY or OPENAI_API_KEY set:\n" +
		`  pi-harness run "GOAL"`)
	return nil
}

func (d *demo) say(text string) {
	d.out.Printf("\n")
	d.out.Block("┃ ", terminal.Bold.Of(text))
	d.out.Printf("\n")
}
