package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/files/checkout"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/hostcmd"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	"github.com/piharness/pi-harness/internal/tools/testreport"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor"
)

// compareFlags are those of `doctor --compare`.
type compareFlags struct {
	enabled     bool
	repo, suite string
	include     []string
}

func (f *compareFlags) add(flags *pflag.FlagSet) {
	flags.BoolVar(&f.enabled, "compare", false, "run the repository's tests in the checkout and in the sandbox, and list what differs")
	flags.StringVar(&f.repo, "repo", "", "with --compare, the repository's `DIR` (default: the current one)")
	flags.StringVar(&f.suite, "suite", "", "with --compare, the test `COMMAND` (default: the one that a task would use)")
	flags.StringArrayVar(&f.include, "include", nil, "with --compare, let the sandbox see the ignored files that match `GLOB`")
}

// comparison is the answer of `doctor --compare`.
type comparison struct {
	OK          bool             `json:"ok"`
	Suite       string           `json:"suite"`
	Tier        sandbox.Tier     `json:"tier"`
	Checkout    runSummary       `json:"checkout"`
	Sandbox     runSummary       `json:"sandbox"`
	Differences []testDifference `json:"differences"`
	LeftOut     []string         `json:"left_out"`
}

type runSummary struct {
	ExitCode int     `json:"exit_code"`
	Seconds  float64 `json:"seconds"`
	Passed   int     `json:"passed"`
	Failed   int     `json:"failed"`
	Skipped  int     `json:"skipped"`
	// Unnamed counts the tests of runners that name none.
	Unnamed int    `json:"unnamed"`
	Output  string `json:"output"`
}

type testDifference struct {
	Test     string `json:"test"`
	Checkout string `json:"checkout"`
	Sandbox  string `json:"sandbox"`
}

func (a *app) compare(ctx context.Context, home local.Home, configFlag string, flags compareFlags) error {
	repo, err := repositoryRoot(ctx, flags.repo)
	if err != nil {
		return err
	}
	harness, _, err := validate(ctx, configFlag, repo)
	if err != nil {
		return exitWith(exitUsage, err)
	}
	include, err := includePatterns(repo, flags.include)
	if err != nil {
		return exitWith(exitUsage, err)
	}
	tier, err := sandbox.Choose(harness.Sandbox.Tier)
	if err := errors.Join(err, home.Create()); err != nil {
		return err
	}
	box := executor.Standalone{Harness: harness, DataDir: home.Path("compare"), Hidden: []string{string(home)}, Store: new(snapshot.MemoryStore)}
	if harness.Dir != "" {
		box.Hidden = append(box.Hidden, harness.Dir)
	}
	takeCheckout := func() (err error) {
		box.Source, err = checkout.Import(ctx, repo, box.Store, checkout.ImportOptions{LendHistory: true})
		if err == nil {
			box.Source.Local.Env, box.Source.Local.Include = sandbox.ToolchainEnv(os.Environ()), include
		}
		return err
	}
	if err := takeCheckout(); err != nil {
		return err
	}
	detected, err := box.DetectSuite(ctx)
	suite := cmp.Or(flags.suite, harness.Checks.Suite, detected)
	if err != nil || suite == "" {
		return cmp.Or(err, usagef("no tests were found in %s: name their command with --suite", repo))
	}

	options := testreport.Options{Fresh: true}
	a.notes.Printf("Running in the checkout, unconfined: %s\n", suite)
	outside, err := testreport.Collect(ctx, checkoutShell(repo, box.Source.Local), suite, options)
	if err != nil {
		return err
	}
	// That run may have built things, which a task would now be lent.
	if err := takeCheckout(); err != nil {
		return err
	}
	a.notes.Printf("Running in the sandbox (%s)\n", tier)
	inside, err := box.Run(ctx, suite, options)
	if err != nil {
		return err
	}
	result := comparison{
		Suite: suite, Tier: tier, Checkout: summarize(outside), Sandbox: summarize(inside),
		Differences: differences(outside, inside), LeftOut: append([]string{}, box.Source.Local.LeftOut...),
	}
	// Two runs in which nothing passes are alike, and show nothing.
	result.OK = len(result.Differences) == 0 && inside.Unnamed == outside.Unnamed &&
		(inside.ExitCode == 0) == (outside.ExitCode == 0) && result.Checkout.Passed+outside.Unnamed > 0
	if err := a.answer(result, func() { result.show(a.out) }); err != nil || result.OK {
		return err
	}
	return exitWith(exitFailed, nil)
}

// checkoutShell runs scripts as the user would in the checkout, with its virtualenv active.
func checkoutShell(repo string, lent *harnessv1.LocalHost) testreport.Shell {
	env := append(os.Environ(), "CI=true")
	venv := sandbox.PoetryEnvironment(lent.GetEnv(), repo)
	for _, name := range lent.GetLayers() {
		if _, err := os.Stat(filepath.Join(repo, name, "pyvenv.cfg")); err == nil && filepath.Dir(name) == "." {
			venv = cmp.Or(venv, filepath.Join(repo, name))
		}
	}
	if venv != "" && os.Getenv("VIRTUAL_ENV") == "" {
		env = append(env, "VIRTUAL_ENV="+venv, "PATH="+venv+"/bin:"+os.Getenv("PATH"))
	}
	return func(ctx context.Context, _, script string, output io.Writer) (int, error) {
		cmd := hostcmd.New(ctx, repo, nil, "bash", "-c", script)
		cmd.Env, cmd.Stdout, cmd.Stderr = env, output, output
		wait, err := hostcmd.Start(cmd)
		if err != nil {
			return 0, err
		}
		if err := wait(); cmd.ProcessState == nil || ctx.Err() != nil {
			return 0, cmp.Or(ctx.Err(), err)
		}
		return cmd.ProcessState.ExitCode(), nil
	}
}

func summarize(run *testreport.Run) runSummary {
	skipped := run.Names(func(result testreport.Result) bool { return result.Outcome == testreport.Skipped })
	return runSummary{run.ExitCode, run.Duration.Seconds(), len(run.Passing()), len(run.Failing()), len(skipped), run.Unnamed, run.Output}
}

func differences(outside, inside *testreport.Run) []testDifference {
	all := maps.Clone(outside.Tests)
	maps.Copy(all, inside.Tests)
	found := []testDifference{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if there, here := outside.Tests[name].Outcome, inside.Tests[name].Outcome; there != here {
			found = append(found, testDifference{name, there.String(), here.String()})
		}
	}
	return found
}

func (c comparison) show(out *terminal.Printer) {
	c.Checkout.show(out, "checkout")
	c.Sandbox.show(out, "sandbox")
	const most = 30
	for _, difference := range c.Differences[:min(len(c.Differences), most)] {
		out.Printf("  %s: %s in the checkout, %s in the sandbox\n", difference.Test, difference.Checkout, difference.Sandbox)
	}
	if len(c.Differences) > most {
		out.Printf("  and %d more, which --json lists\n", len(c.Differences)-most)
	}
	switch {
	case c.OK:
		out.Printf("%s The results are the same.\n", render.Mark(true))
	case c.Checkout.Passed+c.Checkout.Unnamed == 0:
		out.Printf("%s No test passes in the checkout, so there is nothing to compare. Its output ends:\n", render.Mark(false))
		out.Block("  ", terminal.Plain.Of(c.Checkout.Output))
	default:
		out.Printf("%s The results differ. The sandbox's output ends:\n", render.Mark(false))
		out.Block("  ", terminal.Plain.Of(c.Sandbox.Output))
		if len(c.LeftOut) > 0 {
			out.Printf("These ignored files are not in the sandbox; --include lends one: %s\n", strings.Join(c.LeftOut, ", "))
		}
		out.Printf("A test that needs a program or a folder outside the repository gets it from sandbox.read, a variable from sandbox.env, and a server from services.\n")
	}
}

func (r runSummary) show(out *terminal.Printer, place string) {
	out.Printf("%s %d passed, %d failed, %d skipped", terminal.Bold.Of(terminal.Pad(place, 9)), r.Passed, r.Failed, r.Skipped)
	if r.Unnamed > 0 {
		out.Printf(", %d not named", r.Unnamed)
	}
	out.Printf("; exit code %d after %s\n", r.ExitCode, render.Duration(time.Duration(r.Seconds*float64(time.Second))))
}
