package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/piworker"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/model"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// maxGoalInput keeps `run -` from reading for ever. The server's own limit is lower.
const maxGoalInput = 4 << 20

type runOptions struct {
	spec       *harnessv1.TaskSpec
	source     sourceFlags
	limits     limitFlags
	config     string
	extensions []string
	deadline   time.Duration
	ci, detach bool
	pr         bool
	output     string
}

func runCommand(a *app) *cobra.Command {
	o := &runOptions{spec: &harnessv1.TaskSpec{}}
	command := &cobra.Command{
		Use:   `run "GOAL"`,
		Short: "Give agents a task, and get a verified branch",
		Long: `Give agents a task on a copy of the repository, follow it, and leave the verified result on the
branch pi-harness/ID. A goal of - is read from standard input. Ctrl-C cancels the task.

Exit status: 0 verified, 4 delivered but not verified, 1 failed, 2 bad usage or configuration, 3 waiting for a person with no
terminal to ask on, 130 interrupted.`,
		Example:           `  pi-harness run "Make the parser accept trailing commas" --accept "go test ./..."`,
		Args:              oneGoal,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			if err := o.complete(args[0], a.stdin); err != nil {
				return exitWith(exitUsage, err)
			}
			return a.run(command.Context(), o)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	o.source.add(flags)
	flags.StringVar(&o.spec.Pipeline, "pipeline", "", "the pipeline's `NAME`, such as solo (default plan-code-review)")
	flags.StringArrayVar(&o.spec.Agents, "agent", nil, "the coder: builtin, a runtime such as claude or codex, or a configured agent's `NAME`; repeat it for one attempt each")
	flags.Int32Var(&o.spec.Attempts, "attempts", 0, "make `N` attempts side by side with each agent, and deliver the best")
	flags.BoolVar(&o.spec.First, "first", false, "deliver the first verified attempt, and stop the rest")
	flags.StringArrayVar(&o.spec.Acceptance, "accept", nil, "a `COMMAND` that must pass on the result; repeatable")
	flags.StringVar(&o.spec.Suite, "suite", "", "the `COMMAND` for the whole test suite, compared before and after, or none (default: the repository's usual tests)")
	flags.StringArrayVar(&o.spec.Protect, "protect", nil, "a `GLOB` of files that the result must not change; repeatable")
	flags.BoolVar(&o.spec.AllowPackages, "allow-packages", false, "let the agents install new packages without asking")
	addConfigFlag(flags, &o.config)
	addExtensionFlag(flags, &o.extensions)
	flags.StringVar(&o.spec.Model, "model", "", "the `NAME` of a configured model for every agent to use")
	flags.StringVar(&o.spec.Pool, "pool", "", "the `NAME` of the executor pool to run on")
	flags.Int32Var(&o.spec.Priority, "priority", 0, "higher runs first when executors are full")
	flags.StringToStringVar(&o.spec.Labels, "label", nil, "a `KEY=VALUE` to find the task by; repeatable")
	flags.StringVar(&o.spec.RequestId, "request-id", "", "submitting the same `ID` again gives the same task")
	o.limits.add(flags)
	flags.DurationVar(&o.deadline, "deadline", 0, "fail after this long, waiting included (with --ci, the default is --max-duration or 2h)")
	flags.BoolVar(&o.ci, "ci", false, "require a check, cancel on SIGTERM, set a deadline, and write the patch, a summary and the journal")
	flags.StringVar(&o.output, "output", "", "the `DIR` that --ci writes to (default: results/ID in the data folder)")
	flags.BoolVar(&o.pr, "pr", false, "open a pull request with the result, on a repository that the server lists under forges")
	flags.BoolVar(&o.detach, "detach", false, "print the task's id and leave it running")
	command.MarkFlagsMutuallyExclusive("ci", "detach")
	command.MarkFlagsMutuallyExclusive("git", "repo")
	return command
}

func oneGoal(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf(`give the goal as one argument in quotes, as in pi-harness run "Fix the failing test"; there were %d`, len(args))
	}
	return nil
}

// complete fills in the spec from the goal and the flags.
func (o *runOptions) complete(goal string, stdin io.Reader) error {
	if goal == "-" {
		text, err := io.ReadAll(io.LimitReader(stdin, maxGoalInput+1))
		if err != nil {
			return fmt.Errorf("read the goal: %w", err)
		}
		goal = strings.ReplaceAll(strings.TrimPrefix(string(text), "\ufeff"), "\r\n", "\n")
	}
	switch {
	case len(goal) > maxGoalInput:
		return errors.New("the goal is too long: put the details in a file of the repository and name that")
	case strings.TrimSpace(goal) == "":
		return errors.New("the goal is empty: say what the agents should do")
	case !utf8.ValidString(goal):
		return errors.New("the goal is not UTF-8 text: convert it, for example with iconv")
	case o.source.push && o.source.git == "":
		return errors.New("--push needs --git URL; the result of a task on your own checkout is a local branch for you to push")
	case o.output != "" && !o.ci:
		return errors.New("--output needs --ci")
	case o.deadline < 0:
		return errors.New("--deadline cannot be negative")
	}
	o.spec.Goal, o.spec.Limits, o.spec.RequireChecks = goal, o.limits.limits(), o.ci
	if o.ci {
		o.deadline = cmp.Or(o.deadline, o.limits.duration, ciDeadline)
	}
	if o.deadline > 0 {
		o.spec.Deadline = timestamppb.New(time.Now().Add(o.deadline))
	}
	return nil
}

func (a *app) run(ctx context.Context, o *runOptions) error {
	if o.output != "" {
		if err := clearResults(o.output); err != nil {
			return err
		}
	}
	repo, err := o.source.root(ctx)
	if err != nil {
		return err
	}
	server, task, err := a.submit(ctx, repo, o)
	if err != nil {
		return err
	}
	if o.pr {
		// The result will be on the forge. Asking now means that the pull request does not depend on this command.
		repo = ""
		if _, err := server.Forges.OpenPullRequest(context.WithoutCancel(ctx), &harnessv1.OpenPullRequestRequest{Id: task.GetId()}); err != nil && status.Code(err) != codes.FailedPrecondition {
			return fmt.Errorf("task %s has started, but asking for its pull request failed: %w", task.GetId(), err)
		}
	}
	if o.detach {
		return a.detach(task)
	}
	a.out.Printf("Task %s\n", terminal.Bold.Of(task.GetId()))
	f := &follower{app: a, server: server, task: task, patient: o.ci, noInput: o.ci}
	if err = f.drive(ctx, o.ci); err == nil {
		err = f.conclude(ctx, repo)
		if o.pr && f.task.GetResult() != nil {
			err = cmp.Or(a.showPullRequest(ctx, server, f.task), err)
		}
	}
	if o.ci {
		if writeErr := a.writeResults(ctx, server, f.task, o.output); err == nil {
			err = writeErr
		} else if writeErr != nil {
			a.explain(writeErr)
		}
	}
	return err
}

// submit finds what it can that is wrong before it uploads anything.
func (a *app) submit(ctx context.Context, repo string, o *runOptions) (*server, *harnessv1.Task, error) {
	wanted, err := a.configRequestFor(repo, o)
	if err != nil {
		return nil, nil, err
	}
	if dir, err := os.Getwd(); err == nil {
		o.spec.Protect = withShellPaths(o.spec.GetProtect(), repo, dir)
	}
	wanted.Check = func(harness *config.Config) error { return o.checkAgainst(ctx, harness, repo) }
	server, release, err := a.connectToWork(ctx, wanted)
	if err != nil {
		return nil, nil, err
	}
	defer release()
	source := a.upload
	if o.pr {
		source = a.pullRequestSource
	}
	if o.spec.Source, err = source(ctx, server, repo, o.source); err != nil {
		return nil, nil, err
	}
	// An interrupt must not lose the answer, or there would be a task that nobody cancels.
	submitting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(settleLimit, cancel) })()
	task, err := server.Submit(submitting, o.spec)
	return server, task, err
}

// checkAgainst refuses what the server would, down to a key that is not set.
func (o *runOptions) checkAgainst(ctx context.Context, harness *config.Config, repo string) (err error) {
	spec, repositoryConfig := o.spec, ""
	if repo != "" {
		if repositoryConfig, err = readRepositoryConfig(ctx, repo, o.source.ref); err != nil {
			return err
		}
	} else if _, known := harness.Pipelines[cmp.Or(spec.GetPipeline(), config.DefaultPipeline)]; !known {
		// The remote's own file may define it, and only the server will see that.
		return nil
	} else if o.source.git != "" {
		spec = harness.WithoutUnknownAgents(spec)
	}
	plan, err := harness.Plan(spec, repositoryConfig)
	if err != nil {
		return err
	}
	models := model.NewRegistry(harness)
	defer models.Close()
	for _, agent := range plan.GetAgents() {
		isPi := agent.GetRuntime() == piworker.Runtime
		if isPi {
			if _, err := piworker.Find(ctx); err != nil {
				return err
			}
		}
		if agent.GetModel() != "" && (isPi || agent.GetAcp() || agent.GetRuntime() == config.RuntimeBuiltin) {
			if _, err := models.Settings(agent.GetModel()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *app) detach(task *harnessv1.Task) error {
	return a.answer(task, func() { a.out.Printf("%s\n", task.GetId()) })
}
