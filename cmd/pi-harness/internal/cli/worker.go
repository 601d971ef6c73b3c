package cli

import (
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/piworker"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func workerCommand(a *app) *cobra.Command {
	var worker piworker.Worker
	pi := &cobra.Command{
		Use:   "pi",
		Short: "Serve agents with `runtime: pi` by running the Pi coding agent",
		Long: `Serve agents with "runtime: pi" by running the Pi coding agent. It needs a token with the role worker.
The local server does this by itself when it finds Pi.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			ctx := command.Context()
			if worker.Slots < 1 {
				return usagef("--slots must be 1 or more")
			}
			worker.Pi, err = piworker.Find(ctx)
			if err != nil {
				return exitWith(exitUsage, err)
			}
			server, err := a.connect(ctx)
			if err != nil {
				return err
			}
			// Serving waits out any outage, so a wrong address has to be caught here.
			if _, err := server.Access.GetServer(ctx, &harnessv1.GetServerRequest{}); err != nil {
				return err
			}
			worker.Client, worker.Log = server.Client, slog.New(slog.NewJSONHandler(terminal.JSONWriter{Writer: command.ErrOrStderr()}, nil))
			worker.Log.Info("waiting for handoffs", "slots", worker.Slots)
			return worker.Serve(ctx)
		},
	}
	host, _ := os.Hostname() // With none, the journal shows the token's name.
	pi.Flags().StringVar(&worker.Name, "name", host, "the worker's `NAME` in the journal")
	pi.Flags().StringArrayVar(&worker.Agents, "agent", nil, "serve only this `AGENT`; repeatable")
	pi.Flags().IntVar(&worker.Slots, "slots", piworker.DefaultSlots, "run at most `N` Pi processes at once")
	return parent("worker", "Run a worker that serves agents", pi)
}
