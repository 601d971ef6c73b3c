package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func eventsCommand(a *app) *cobra.Command {
	var (
		request harnessv1.ListEventsRequest
		steps   string
		follow  bool
	)
	command := a.onTask(&cobra.Command{
		Use:     "events ID",
		Short:   "Print a task's journal",
		Example: "  pi-harness events ID --type tool.call --agent coder --step 3-9\n  pi-harness events ID --json > journal.jsonl",
	}, func(ctx context.Context, server *server, task *harnessv1.Task, _ []string) error {
		request.Id = task.GetId()
		if err := parseSteps(steps, &request); err != nil {
			return err
		}
		// Printing the past through the filter first has the server check it.
		err := a.buffered(func(a *app) error {
			for event, err := range piharness.Events(ctx, server.Tasks.ListEvents, &request) {
				if err == nil {
					request.AfterSeq, err = event.GetSeq(), a.printEvent(event)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil || !follow {
			return err
		}
		for item, err := range server.Watch(ctx, task.GetId(), max(request.GetAfterSeq(), task.GetLastSeq()), false) {
			if event := item.GetEvent(); event != nil && fits(event, &request) {
				err = a.printEvent(event)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	flags := command.Flags()
	flags.StringSliceVar(&request.Types, "type", nil, "only events of this `TYPE`; repeatable")
	flags.StringVar(&request.Agent, "agent", "", "only this `AGENT`'s")
	flags.StringVar(&request.Session, "session", "", "only this `SESSION`'s")
	flags.StringVar(&request.Tool, "tool", "", "only the calls and results of this `TOOL`")
	flags.StringVar(&steps, "step", "", "only these `STEPS`: N, FROM-TO, FROM- or -TO")
	flags.Int64Var(&request.AfterSeq, "after", 0, "only events after this `SEQ`")
	flags.BoolVarP(&follow, "follow", "f", false, "go on until the task ends")
	return command
}

func (a *app) printEvent(event *harnessv1.Event) error {
	if a.json {
		return a.printJSON(event)
	}
	render.Event(a.out, event)
	return a.out.Err()
}

func parseSteps(text string, request *harnessv1.ListEventsRequest) error {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	for bound, digits := range map[*int32]string{&request.FromStep: from, &request.ToStep: to} {
		n, err := strconv.ParseInt(digits, 10, 32)
		if digits != "" && (err != nil || n < 1) {
			return usagef("--step %s is no range of steps: write 4, 3-9, 3- or -9, counting from 1", text)
		}
		*bound = int32(n)
	}
	if request.GetToStep() > 0 && request.GetFromStep() > request.GetToStep() {
		return usagef("--step %s runs backwards: put the lower step first", text)
	}
	return nil
}

// fits applies a request's filters to a live event, since a stream has none of its own.
func fits(event *harnessv1.Event, request *harnessv1.ListEventsRequest) bool {
	return (request.GetSession() == "" || request.GetSession() == event.GetSession()) && insight.Matches(request, event)
}
