package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/pisession"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func exportCommand(a *app) *cobra.Command {
	var session string
	command := a.onTask(&cobra.Command{
		Use:     "export ID",
		Short:   "Print a session as a file that the Pi coding agent opens and continues",
		Long:    "Print a session in Pi's JSONL. Pi will work in the current folder, so check the task's files out there first.",
		Example: "  pi-harness export ID > session.jsonl\n  pi --session session.jsonl",
	}, func(ctx context.Context, server *server, task *harnessv1.Task, _ []string) (err error) {
		session, err = server.chooseSession(ctx, task, session)
		if err != nil {
			return err
		}
		cwd, err := os.Getwd()
		if err != nil {
			return err
		}
		events := server.Journal(ctx, &harnessv1.ListEventsRequest{Id: task.GetId(), Session: session})
		if err := a.buffered(func(a *app) error { return pisession.Export(terminal.JSONWriter{Writer: a.stdout}, cwd, events) }); err != nil {
			return fmt.Errorf("export %s: %w", session, err)
		}
		return nil
	})
	command.Flags().StringVar(&session, "session", "", "the `SESSION` (default: the only one, or the only one that may change files)")
	return command
}

func (s *server) chooseSession(ctx context.Context, task *harnessv1.Task, wanted string) (string, error) {
	var all, writers []string
	for event, err := range s.Journal(ctx, &harnessv1.ListEventsRequest{Id: task.GetId(), Types: []string{"session.start"}}) {
		if err != nil {
			return "", err
		}
		all = append(all, event.GetSession())
		if event.GetSessionStart().GetAgent().GetPolicy().GetWrites() {
			writers = append(writers, event.GetSession())
		}
	}
	switch {
	case len(all) == 0:
		return "", fmt.Errorf("no session of task %s has started", task.GetId())
	case slices.Contains(all, wanted), wanted == "" && len(all) == 1:
		return cmp.Or(wanted, all[0]), nil
	case wanted == "" && len(writers) == 1:
		return writers[0], nil
	}
	return "", usagef("choose a session of task %s with --session: %s", task.GetId(), strings.Join(all, ", "))
}
