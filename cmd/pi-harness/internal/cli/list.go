package cli

import (
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/insight/gather"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

var stateNames = []string{"queued", "running", "waiting", "paused", "succeeded", "failed", "cancelled"}

func listCommand(a *app) *cobra.Command {
	var (
		request harnessv1.ListTasksRequest
		states  []string
		limit   uint32
	)
	command := &cobra.Command{
		Use:   "list",
		Short: "List tasks, newest first",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			for _, name := range states {
				state := harnessv1.TaskState_value["TASK_STATE_"+strings.ToUpper(name)]
				if state == 0 {
					return usagef("%q is no state: use %s", name, strings.Join(stateNames, ", "))
				}
				request.States = append(request.States, harnessv1.TaskState(state))
			}
			if limit == 0 {
				limit = math.MaxInt32
			}
			server, err := a.connect(command.Context())
			if err != nil {
				return err
			}
			tasks, err := gather.Tasks(command.Context(), server.Tasks, &request, int(limit)+1)
			if err != nil {
				return err
			}
			if len(tasks) > int(limit) {
				tasks = tasks[:limit]
				defer a.notes.Printf("These are the newest %d. Use --limit 0 for all.\n", len(tasks))
			}
			return a.answer(&harnessv1.ListTasksResponse{Tasks: tasks}, func() { a.out.Table("", taskRows(tasks)) })
		},
	}
	command.Flags().StringSliceVar(&states, "state", nil, "only tasks in this `STATE`; repeatable")
	command.Flags().StringArrayVar(&request.Labels, "label", nil, "only tasks with this `KEY=VALUE`; repeatable")
	command.Flags().StringVar(&request.Search, "search", "", "only tasks whose goal or id has all of these `WORDS`")
	command.Flags().Uint32VarP(&limit, "limit", "n", 50, "at most `N` tasks; 0 for all")
	_ = command.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(stateNames, cobra.ShellCompDirectiveNoFileComp))
	return command
}

func taskRows(tasks []*harnessv1.Task) [][]terminal.Span {
	rows := [][]terminal.Span{render.TaskHeader()}
	for _, task := range tasks {
		rows = append(rows, render.TaskRow(task, time.Now()))
	}
	return rows
}
