package cli

import (
	"cmp"
	"crypto/rand"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func forkCommand(a *app) *cobra.Command {
	var (
		request harnessv1.ForkTaskRequest
		config  string
		detach  bool
	)
	command := &cobra.Command{
		Use:               "fork ID --step N",
		Short:             "Start a new task from one step's conversation and files",
		Example:           `  pi-harness fork ID --step 7 --instruction "Keep the old API working"`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeTask,
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			request.RequestId = cmp.Or(request.GetRequestId(), rand.Text())
			server, task, err := a.continueTask(ctx, config, args[0], func(server *server, original *harnessv1.Task) (*harnessv1.Task, error) {
				request.Id = original.GetId()
				return server.Tasks.ForkTask(ctx, &request)
			})
			if err != nil {
				return err
			}
			if detach {
				return a.detach(task)
			}
			a.out.Printf("Task %s\n", terminal.Bold.Of(task.GetId()))
			return a.seeThrough(ctx, server, task, task.GetForkedFrom().GetSeq())
		},
	}
	flags := command.Flags()
	addStepFlags(flags, &request.Step, &request.Session)
	flags.Lookup("step").Usage = "go on from the end of step `N`"
	flags.StringVar(&request.Instruction, "instruction", "", "a `TEXT` to tell the agent before it goes on")
	flags.StringVar(&request.Model, "model", "", "the `NAME` of a configured model to go on with")
	flags.StringVar(&request.RequestId, "request-id", "", "forking with the same `ID` again gives the same task")
	addConfigFlag(flags, &config)
	flags.BoolVar(&detach, "detach", false, "print the new task's id and leave it running")
	_ = command.MarkFlagRequired("step")
	return command
}
