package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/eval"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

type evalOptions struct {
	variants, agents, tasks []string
	load                    eval.LoadOptions
	limits                  limitFlags
	repeats, parallel       int
	output, pool, config    string
	check                   bool
}

func evalCommand(a *app) *cobra.Command {
	o := &evalOptions{}
	command := &cobra.Command{
		Use:   "eval SUITE",
		Short: "Compare agents, pipelines, models or skills on tasks with hidden tests",
		Long: `Run every variant on the same tasks, judge the results by tests that the agents cannot see, and compare
each variant with the first. SUITE is a YAML file, a .jsonl file in SWE-bench's form, or "starter".

The same command goes on after an interruption. Another --output folder draws a new sample.`,
		Example: "  pi-harness eval starter --variant solo.yaml --variant reviewed.yaml --repeats 3",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			e, err := o.evaluation(args[0])
			if err != nil {
				return exitWith(exitUsage, err)
			}
			return a.evaluate(command.Context(), e, o)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&o.variants, "variant", nil, "a variant's `FILE`; repeatable. The first is the baseline")
	flags.StringArrayVar(&o.agents, "agent", nil, "add a variant whose coder is `NAME`, as for run; repeatable")
	flags.IntVar(&o.repeats, "repeats", 0, "run each task `N` times with each variant (default: the suite's, or 1)")
	flags.StringArrayVar(&o.tasks, "task", nil, "only the task with this `ID`; repeatable")
	flags.IntVar(&o.parallel, "parallel", 4, "keep `N` runs under way at once")
	flags.StringVar(&o.output, "output", "", "the `DIR` of this sample and its reports (default: evals/SUITE in the data folder)")
	flags.StringVar(&o.load.Repos, "repos", "", "the `DIR` that holds a SWE-bench file's repositories, as OWNER/NAME")
	flags.BoolVar(&o.check, "check", false, "only check that the hidden tests fail at the start and pass with the reference solutions")
	flags.StringVar(&o.pool, "pool", "", "the `NAME` of the executor pool to run on")
	o.limits.add(flags)
	addConfigFlag(flags, &o.config)
	return command
}

// evaluation reads all that can be wrong before a server is needed.
func (o *evalOptions) evaluation(path string) (e *eval.Evaluation, err error) {
	e = &eval.Evaluation{Pool: o.pool, Parallel: o.parallel, Output: o.output, ID: eval.NewID()}
	e.Suite, err = eval.LoadSuite(path, o.load)
	if err != nil {
		return nil, err
	}
	e.Variants, err = eval.LoadVariants(o.variants, o.agents...)
	if err != nil {
		return nil, err
	}
	suite, asked := e.Suite, o.limits.limits()
	suite.Repeats = cmp.Or(o.repeats, suite.Repeats)
	suite.Limits = eval.Limits{
		Tokens: cmp.Or(asked.GetTokens(), suite.Limits.Tokens), CostUSD: cmp.Or(asked.GetCostUsd(), suite.Limits.CostUSD),
		Duration: cmp.Or(asked.GetDuration(), suite.Limits.Duration), Steps: cmp.Or(asked.GetSteps(), suite.Limits.Steps),
		CallsPerTool: cmp.Or(asked.GetCallsPerTool(), suite.Limits.CallsPerTool),
	}
	switch err := suite.Keep(o.tasks); {
	case err != nil:
		return nil, err
	case o.parallel < 1:
		return nil, errors.New("--parallel must be at least 1")
	case o.check:
		return e, nil
	case len(e.Variants) == 0:
		return nil, errors.New("give an --agent NAME or a --variant FILE for each way of doing the tasks; a file with the line `pipeline: solo` is one")
	case suite.Repeats < 1 || suite.Repeats > eval.MaxRuns/len(suite.Tasks):
		return nil, fmt.Errorf("repeats must be from 1 to %d for this suite", eval.MaxRuns/len(suite.Tasks))
	}
	if e.Output == "" {
		home, err := local.FindHome()
		if err == nil {
			err = home.Create()
		}
		if err != nil {
			return nil, err
		}
		e.Output = filepath.Join(home.Path("evals"), suite.Name)
	}
	e.ID, err = eval.OpenOutput(e.Output)
	return e, err
}

func (a *app) evaluate(ctx context.Context, e *eval.Evaluation, o *evalOptions) error {
	server, release, err := a.connectToWork(ctx, local.ConfigRequest{ConfigFlag: o.config, Check: func(harness *config.Config) error {
		for _, variant := range e.Variants {
			if err := (&runOptions{spec: variant.Spec(e.Suite)}).checkAgainst(ctx, harness, ""); err != nil {
				return fmt.Errorf("variant %s: %w", variant.Name, err)
			}
		}
		return nil
	}})
	if err != nil {
		return err
	}
	release()
	// Unlike a submission, this fails at once if the server or the token is wrong.
	if _, err := server.Access.GetServer(ctx, &harnessv1.GetServerRequest{}); err != nil {
		return err
	}
	e.Client, e.Store = server.Client, snapshot.Cached(server.BlobStore())
	e.Import = func(ctx context.Context, repo, ref string) (*harnessv1.Source, error) {
		return a.upload(ctx, server, repo, sourceFlags{ref: ref, hideLater: true})
	}
	if o.check {
		return a.checkSuite(ctx, e)
	}

	total, done, earlier := len(e.Suite.Tasks)*len(e.Variants)*e.Suite.Repeats, 0, 0
	a.notes.Printf("Evaluation %s: %s. Follow the agents with `pi-harness watch`.\n", e.ID, render.Plural(total, "run"))
	e.OnRun = func(run eval.Run) {
		done++
		if run.Earlier {
			earlier++
		}
		a.notes.Printf("[%d/%d] %s %s, %s, repeat %d: %s\n", done, total, render.Mark(run.Solved), run.Task, run.Variant, run.Repeat, cmp.Or(run.Failure, "solved"))
	}
	e.OnWait = func(id string, wait *harnessv1.Wait) {
		a.notes.Printf("Task %s: %s\n", id, cmp.Or(render.NextStep(&harnessv1.Task{Id: id}, wait), "waiting"))
		render.Wait(a.notes, wait)
	}
	report, err := e.Run(ctx)
	if err != nil {
		a.notes.Printf("Stopped after %d of %d runs; the same command goes on from there. Any that are under way keep running: see `pi-harness list --label eval=%s`.\n", done, total, e.ID)
		return err
	}
	if err := report.Save(ctx, e.Store, e.Output); err != nil {
		return err
	}
	if earlier > 0 {
		a.notes.Printf("%d of the runs had finished before this command. For a new sample, as after a change to the server's models, give another --output.\n", earlier)
	}
	return a.answer(report, func() {
		render.Evaluation(a.out, report)
		a.out.Printf("\nPage, JSON and predictions: %s\n", filepath.Join(e.Output, "report.html"))
	})
}

func (a *app) checkSuite(ctx context.Context, e *eval.Evaluation) error {
	unsound := 0
	results, err := e.Check(ctx, func(s eval.Soundness) {
		finding, output := "fails at the start and passes with its solution", ""
		switch {
		case s.Start.Passed:
			finding = "passes with no change at all"
		case s.Solution == nil:
			finding = "fails at the start, and has no solution to try"
		case !s.Solution.Passed:
			finding, output = "fails with its solution", s.Solution.Output
		}
		a.out.Printf("%s %s %s\n", render.Mark(s.Sound()), s.Task, finding)
		a.out.Block("    ", terminal.Dim.Of(output))
		if !s.Sound() {
			unsound++
		}
	})
	if err == nil {
		err = a.answer(results, func() {})
	}
	if err == nil && unsound > 0 {
		err = fmt.Errorf("%s cannot tell a solution from none", render.Plural(unsound, "task"))
	}
	return err
}
