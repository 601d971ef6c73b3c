package cli

import (
	"context"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/internal/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func statsCommand(a *app) *cobra.Command {
	var (
		request          harnessv1.ListTasksRequest
		target           string
		limit, toolLimit uint32
	)
	command := a.onServer(&cobra.Command{
		Use:   "stats",
		Short: "Sum up past tasks and tools, and suggest limits",
		Args:  cobra.NoArgs,
	}, func(ctx context.Context, server *server, _ []string) error {
		measureSLA, err := newSLAMeter(target)
		if err != nil {
			return err
		}
		tasks, err := server.listTasks(ctx, &request, int(limit))
		if err != nil {
			return err
		}
		recent := tasks[:min(len(tasks), int(toolLimit))]
		tools, err := server.toolStats(ctx, recent)
		if err != nil {
			return err
		}
		stats, sla := insight.SummarizeTasks(tasks), measureSLA(tasks)
		suggested := map[string]float64{"tokens": stats.Tokens.Limit(), "cost_usd": stats.CostUSD.Limit(),
			"seconds": stats.Seconds.Limit(), "steps": stats.Steps.Limit(), "calls_per_tool": stats.CallsPerTool.Limit()}
		return a.answer(map[string]any{"tasks": stats, "suggested_limits": suggested, "tools": tools, "sla": sla}, func() {
			render.SLA(a.out, sla)
			render.TaskStats(a.out, stats)
			render.ToolStats(a.out, tools, len(recent))
		})
	})
	flags := command.Flags()
	flags.Uint32VarP(&limit, "limit", "n", 1000, "look at the newest `N` tasks")
	flags.Uint32Var(&toolLimit, "tool-limit", 50, "read the tool calls of the newest `N` of those")
	flags.StringArrayVar(&request.Labels, "label", nil, "only tasks with this `KEY=VALUE`; repeatable")
	addSLAFlag(flags, &target)
	return command
}

func (s *server) toolStats(ctx context.Context, tasks []*harnessv1.Task) ([]*insight.ToolStats, error) {
	const tasksAtOnce = 8
	var mu sync.Mutex
	tally := insight.ToolTally{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(tasksAtOnce)
	for _, task := range tasks {
		// A fork's first events are its ancestor's, and count there.
		request := &harnessv1.ListEventsRequest{Id: task.GetId(), AfterSeq: task.GetForkedFrom().GetSeq(), Types: []string{"tool.result"}}
		group.Go(func() error {
			for event, err := range s.listEvents(ctx, request) {
				if status.Code(err) == codes.NotFound {
					break
				} else if err != nil {
					return err
				}
				mu.Lock()
				tally.Add(event.GetToolResult())
				mu.Unlock()
			}
			return nil
		})
	}
	err := group.Wait()
	return tally.Stats(), err
}
