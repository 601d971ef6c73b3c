package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/differential"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/internal/files/checkout"
	"github.com/piharness/pi-harness/internal/files/git"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

type differentialOptions struct {
	spec               *harnessv1.TaskSpec
	limits             limitFlags
	repo, goal, config string
}

func differentialCommand(a *app) *cobra.Command {
	o := &differentialOptions{spec: &harnessv1.TaskSpec{}}
	command := &cobra.Command{
		Use:   "differential A [B]",
		Short: "Look for inputs on which two versions behave differently",
		Long: `Have a model write tests that tell two versions of Go or Python code apart, and report those that do so
every time. A version is a git ref, . for the working tree, or a task's id for its result. One task alone is
compared with the files that it started from.

Exit status: 0 no difference found, 1 a difference, 2 nothing could be compared, 130 interrupted.`,
		Example:           "  pi-harness differential main my-refactoring",
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: a.completeTask,
		RunE: func(command *cobra.Command, args []string) error {
			report, err := a.compareVersions(command.Context(), o, args)
			switch {
			case err != nil && command.Context().Err() != nil:
				return err
			case err != nil:
				return exitWith(exitUsage, err)
			}
			switch err := a.answer(report, func() { render.Differential(a.out, report) }); {
			case err != nil:
				return err
			case len(report.Findings) > 0:
				return exitWith(exitFailed, nil)
			case !report.Compared():
				return usagef("nothing was compared: no sound test reached a Go or Python function that both versions have and that the change affects")
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.repo, "repo", "", "the `DIR` of the repository that has the refs (default: the current one)")
	flags.StringVar(&o.goal, "goal", "", "`TEXT` that tells the model what the change is for (default: the task's goal)")
	flags.StringVar(&o.spec.Model, "model", "", "the `NAME` of the configured model that writes the tests")
	flags.StringVar(&o.spec.Pool, "pool", "", "the `NAME` of the executor pool to run on")
	flags.StringVar(&o.spec.RequestId, "request-id", "", "the same `ID` again goes on with a check that was killed, or repeats its report")
	o.limits.add(flags)
	addConfigFlag(flags, &o.config)
	return command
}

// side is one version in a comparison.
type side struct {
	tree, goal string
	// source is the tree that it came from, with its dependencies.
	source *harnessv1.Source
	pool   string
	isTask bool
}

func (a *app) compareVersions(ctx context.Context, o *differentialOptions, names []string) (*differential.Report, error) {
	server, release, err := a.connectToWork(ctx, local.ConfigRequest{ConfigFlag: o.config})
	if err != nil {
		return nil, err
	}
	release()
	var versions []side
	for _, name := range names {
		v, err := a.findVersion(ctx, server, o.repo, name)
		if err != nil {
			return nil, err
		}
		versions = append(versions, v)
	}
	if only := versions[0]; len(versions) == 1 {
		if !only.isTask {
			return nil, errors.New("name a second version, such as . for the working tree")
		}
		versions = []side{{tree: only.source.GetSnapshot(), source: only.source}, only}
	}

	first, second := versions[0], versions[1]
	o.spec.Source, o.spec.Limits, o.spec.RequestId = first.source, o.limits.limits(), cmp.Or(o.spec.GetRequestId(), rand.Text())
	o.spec.Pool = cmp.Or(o.spec.GetPool(), first.pool, second.pool)
	return differential.Check{
		Spec: o.spec, Trees: [2]string{first.tree, second.tree}, Intent: cmp.Or(o.goal, first.goal, second.goal),
		Started:  func(id string) { a.notes.Printf("Task %s\n", id) },
		Progress: func(text string) { a.notes.Printf("%s\n", text) },
	}.Run(ctx, server.Client, snapshot.Cached(server.BlobStore()))
}

func (a *app) findVersion(ctx context.Context, server *server, repo, name string) (side, error) {
	root, err := checkout.Root(ctx, cmp.Or(repo, "."))
	if err != nil && (name == "." || repo != "") {
		return side{}, err
	}
	flags := sourceFlags{}
	if err == nil && name != "." {
		flags.ref, err = git.User(root).Run(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", name+"^{commit}")
	}
	if err == nil {
		source, err := a.upload(ctx, server, root, flags)
		return side{tree: source.GetSnapshot(), source: source}, err
	}

	task, err := server.findTask(ctx, name)
	if err != nil {
		return side{}, usagef("%s is not a git ref here, and %s", name, plainMessage(err))
	}
	diff, err := server.Tasks.GetDiff(ctx, &harnessv1.GetDiffRequest{Id: task.GetId(), SummaryOnly: true})
	if err != nil {
		return side{}, err
	}
	about, err := server.Access.GetServer(ctx, &harnessv1.GetServerRequest{})
	source := &harnessv1.Source{Snapshot: diff.GetBaseSnapshot()}
	if about.GetLocalSources() {
		source.Local = proto.CloneOf(task.GetSpec().GetSource().GetLocal())
	}
	return side{tree: diff.GetSnapshot(), goal: task.GetGoal(), source: source, pool: task.GetSpec().GetPool(), isTask: true}, err
}
