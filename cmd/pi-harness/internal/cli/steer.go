package cli

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/spf13/cobra"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func steerCommand(a *app) *cobra.Command {
	var request harnessv1.SteerTaskRequest
	chosen := map[harnessv1.SteeringMode]*bool{}
	command := a.onTask(&cobra.Command{
		Use:   `steer ID "TEXT"`,
		Short: "Tell a task's agents something before their next step",
		Args:  cobra.RangeArgs(1, 2),
	}, func(ctx context.Context, server *server, task *harnessv1.Task, args []string) error {
		request.Id, request.Text, request.RequestId = task.GetId(), strings.Join(args, ""), rand.Text()
		for mode, set := range chosen {
			if *set {
				request.Mode = mode
			}
		}
		task, err := server.Tasks.SteerTask(ctx, &request)
		if err != nil {
			return err
		}
		return a.confirm(task, ", and the message is on its way")
	})
	flags := command.Flags()
	chosen[harnessv1.SteeringMode_STEERING_MODE_FOLLOW_UP] = flags.Bool("follow-up", false, "deliver it when the agent would otherwise finish")
	chosen[harnessv1.SteeringMode_STEERING_MODE_INTERRUPT] = flags.Bool("interrupt", false, "stop the current step first")
	chosen[harnessv1.SteeringMode_STEERING_MODE_COMPACT] = flags.Bool("compact", false, "compact the conversation; the text guides the summary")
	chosen[harnessv1.SteeringMode_STEERING_MODE_FINISH] = flags.Bool("finish", false, "let an interactive task finish and be verified")
	flags.StringVar(&request.Session, "session", "", "tell only this `SESSION` (default: all that are working)")
	flags.StringVar(&request.Model, "model", "", "switch to the configured model of this `NAME`")
	command.MarkFlagsMutuallyExclusive("follow-up", "interrupt", "compact", "finish")
	return command
}
