package cli

import (
	"context"
	"math"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/piharness/pi-harness/clients/go/repository"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func diffCommand(a *app) *cobra.Command {
	var request harnessv1.GetDiffRequest
	command := a.onTask(&cobra.Command{
		Use:   "diff ID",
		Short: "Show what a task changed, as a patch",
		Long: `Show what a task changed: its result, its newest files if it has none, or the files after a step.
Piped or redirected, the patch is byte for byte what git apply takes.`,
	}, func(ctx context.Context, server *server, task *harnessv1.Task, _ []string) error {
		request.Id = task.GetId()
		if request.GetStepOnly() && request.GetStep() == 0 {
			return usagef("--step-only needs --step N")
		}
		if !a.json && !request.GetSummaryOnly() {
			return a.printPatch(ctx, server, &request)
		}
		request.FindRenames = !a.json // Programs that read the JSON expect a move as a deletion and an addition.
		diff, err := repository.WholeDiff(ctx, server.Client, &request)
		if err != nil {
			return err
		}
		return a.answer(diff, func() { render.Diffstat(a.out, "", diff.GetChanges(), nil, math.MaxInt) })
	})
	addStepFlags(command.Flags(), &request.Step, &request.Session)
	command.Flags().Int32Var(&request.Attempt, "attempt", 0, "the files of attempt `N`, whether or not it won")
	command.Flags().BoolVar(&request.StepOnly, "step-only", false, "only what that one step changed")
	command.Flags().BoolVar(&request.SummaryOnly, "stat", false, "only the files and their counts of lines")
	return command
}

func addStepFlags(flags *pflag.FlagSet, step *int32, session *string) {
	flags.Int32Var(step, "step", 0, "the files as they were after step `N`")
	flags.StringVar(session, "session", "", "the step's `SESSION`, where parallel sessions share its number")
}

// printPatch writes exact bytes to a pipe or a file, and inert, coloured text to a terminal.
func (a *app) printPatch(ctx context.Context, server *server, request *harnessv1.GetDiffRequest) error {
	if !terminal.IsTerminal(a.stdout) {
		return repository.WritePatch(ctx, server.Client, request, a.stdout)
	}
	var patch strings.Builder
	if err := repository.WritePatch(ctx, server.Client, request, &patch); err != nil {
		return err
	}
	a.out.Patch(patch.String())
	return nil
}
