package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func approveCommand(a *app) *cobra.Command {
	return a.decideCommand(true, &cobra.Command{Use: "approve ID", Short: "Approve the call or the plan that a task is waiting on"})
}

func rejectCommand(a *app) *cobra.Command {
	return a.decideCommand(false, &cobra.Command{Use: "reject ID", Short: "Reject the call or the plan that a task is waiting on"})
}

func (a *app) decideCommand(approve bool, command *cobra.Command) *cobra.Command {
	var request harnessv1.DecideRequest
	command.Flags().StringVar(&request.WaitId, "wait", "", "the wait's `ID`, where there is more than one")
	command.Flags().StringVarP(&request.Comment, "comment", "m", "", "a `TEXT` for the agent and the journal")
	return a.onTask(command, func(ctx context.Context, server *server, task *harnessv1.Task, _ []string) error {
		waits := insight.Approvals(task.GetWaits())
		if len(waits) == 1 && request.GetWaitId() == "" {
			// Naming it keeps the answer from reaching a later wait instead.
			request.WaitId = waits[0].GetId()
		}
		request.Id = task.GetId()
		task, err := server.decide(ctx, approve, &request)
		if err != nil {
			return err
		}
		named := func(wait *harnessv1.Wait) bool { return wait.GetId() == request.GetWaitId() }
		if i := slices.IndexFunc(waits, named); i >= 0 {
			render.Wait(a.out, waits[i])
		}
		task = server.settle(ctx, task, func(now *harnessv1.Task) bool { return atRest(now) || !slices.ContainsFunc(now.GetWaits(), named) })
		return a.confirm(task, fmt.Sprintf(", and has your answer (%s)", command.Name()))
	})
}

func (s *server) decide(ctx context.Context, approve bool, request *harnessv1.DecideRequest) (*harnessv1.Task, error) {
	if approve {
		return s.Tasks.ApproveTask(ctx, request)
	}
	return s.Tasks.RejectTask(ctx, request)
}
