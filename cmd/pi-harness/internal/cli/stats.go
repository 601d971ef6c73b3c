package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/internal/core/insight"
	"github.com/piharness/pi-harness/internal/core/insight/gather"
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
		tasks, err := gather.Tasks(ctx, server.Tasks, &request, int(limit))
		if err != nil {
			return err
		}
		recent := tasks[:min(len(tasks), int(toolLimit))]
		tools, err := gather.Tools(ctx, server.Tasks, recent)
		if err != nil {
			return err
		}
		stats, coders, sla := insight.SummarizeTasks(tasks), insight.SummarizeCoders(tasks), measureSLA(tasks)
		suggested := map[string]float64{"tokens": stats.Tokens.Limit(), "cost_usd": stats.CostUSD.Limit(),
			"seconds": stats.Seconds.Limit(), "steps": stats.Steps.Limit(), "calls_per_tool": stats.CallsPerTool.Limit()}
		return a.answer(map[string]any{"tasks": stats, "suggested_limits": suggested, "coders": coders, "tools": tools, "sla": sla}, func() {
			render.SLA(a.out, sla)
			render.TaskStats(a.out, stats)
			render.CoderStats(a.out, coders)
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
