package cli

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/insight"
	"github.com/piharness/pi-harness/internal/core/insight/gather"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// traceViews gives each view's text, and its data for --json.
var traceViews = map[string]struct {
	show func(*terminal.Printer, *insight.Trace)
	data func(*insight.Trace) any
}{
	"decisions": {render.Decisions, func(trace *insight.Trace) any { return trace }},
	"timeline":  {render.Timeline, func(trace *insight.Trace) any { return trace.Timeline() }},
	"tree":      {render.CallTree, func(trace *insight.Trace) any { return trace }},
	"cost":      {render.Costs, func(trace *insight.Trace) any { return trace.Cost() }},
}

func traceCommand(a *app) *cobra.Command {
	var (
		viewName, session string
		step, request     int32
		replay            bool
	)
	views := slices.Sorted(maps.Keys(traceViews))
	command := a.onTask(&cobra.Command{
		Use:   "trace ID",
		Short: "See what each agent saw and did, and where the time and tokens went",
		Long: `See what each agent saw and did. The views are:

  decisions  each step: what the agent was told, what it said, what it did and which files it saw
  timeline   where the time went
  tree       the calls of each agent, under the agent that delegated to it
  cost       tokens and cost by agent and by step, and waste`,
	}, func(ctx context.Context, server *server, task *harnessv1.Task, _ []string) error {
		if request != 0 {
			return a.printRequest(ctx, server, &harnessv1.GetModelRequestRequest{Id: task.GetId(), Step: request, Session: session})
		}
		view, known := traceViews[viewName]
		if !known {
			return usagef("%q is no view: use %s", viewName, strings.Join(views, ", "))
		}
		trace, err := gather.Trace(ctx, server.Tasks, task)
		if err != nil {
			return err
		}
		steps := slices.DeleteFunc(slices.Clone(trace.Steps), func(s *insight.Step) bool { return session != "" && s.Session != session })
		first := slices.IndexFunc(steps, func(s *insight.Step) bool { return step == 0 || s.Number == step })
		switch {
		case first < 0 && (step != 0 || session != ""):
			return usagef("task %s has no such step: `pi-harness trace %[1]s` lists its %s", task.GetId(), render.Plural(len(trace.Steps), "step"))
		case replay && first >= 0 && !a.json && terminal.IsTerminal(a.stdin) && a.out.IsTerminal():
			return a.fullScreen(ctx, &replayScreen{out: a.out, trace: trace, steps: steps, at: first})
		case replay || step != 0 || session != "":
			steps = slices.DeleteFunc(steps, func(s *insight.Step) bool { return step != 0 && (s.Number < step || !replay && s.Number > step) })
			return a.answerAtLength(map[string]any{"steps": steps}, func(out *terminal.Printer) {
				for _, step := range steps {
					render.Step(out, trace, step)
					out.Printf("\n")
				}
			})
		case a.json:
			return a.printJSON(view.data(trace))
		}
		return a.answerAtLength(nil, func(out *terminal.Printer) {
			out.Printf("Task %s %s: %s\n\n", terminal.Bold.Of(task.GetId()), render.State(task.GetState()), render.Spending(task.GetUsage()))
			view.show(out, trace)
		})
	})
	flags := command.Flags()
	flags.StringVar(&viewName, "view", "decisions", "the `VIEW`: "+strings.Join(views, ", "))
	flags.Int32Var(&step, "step", 0, "show step `N` in full, or start the replay there")
	flags.StringVar(&session, "session", "", "show only this `SESSION`'s steps, in full")
	flags.BoolVar(&replay, "replay", false, "step through the task with the arrow keys")
	for _, other := range []string{"replay", "step", "session"} {
		command.MarkFlagsMutuallyExclusive("view", other)
	}
	flags.Int32Var(&request, "request", 0, "print the exact request that the model was sent in step `N`")
	for _, other := range []string{"view", "replay", "step"} {
		command.MarkFlagsMutuallyExclusive("request", other)
	}
	_ = command.RegisterFlagCompletionFunc("view", cobra.FixedCompletions(views, cobra.ShellCompDirectiveNoFileComp))
	return command
}

// answerAtLength is answer for text of many thousand lines.
func (a *app) answerAtLength(value any, show func(*terminal.Printer)) error {
	if a.json {
		return a.printJSON(value)
	}
	return a.buffered(func(a *app) error {
		show(a.out)
		return nil
	})
}

// printRequest prints the body that the model was sent in a step, or under --json its parts too.
func (a *app) printRequest(ctx context.Context, server *server, request *harnessv1.GetModelRequestRequest) error {
	sent, err := server.Tasks.GetModelRequest(ctx, request)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(sent)
	}
	// A file gets the exact bytes. A terminal gets the same JSON, with what it might obey escaped.
	out, body := a.stdout, sent.GetBody()
	if a.out.IsTerminal() {
		out, body = terminal.JSONWriter{Writer: out}, body+"\n"
	}
	_, err = io.WriteString(out, body)
	return err
}
