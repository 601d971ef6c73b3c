package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func storageCommand(a *app) *cobra.Command {
	return a.onServer(&cobra.Command{Use: "storage", Short: "Show what takes the room in the database", Args: cobra.NoArgs},
		func(ctx context.Context, server *server, _ []string) error {
			room, err := server.Storage.GetStorage(ctx, &harnessv1.GetStorageRequest{})
			if err != nil {
				return err
			}
			return a.answer(room, func() { showStorage(a.out, room) })
		})
}

func showStorage(out *terminal.Printer, room *harnessv1.Storage) {
	render.Field(out, "Journals", megabytes(room.GetJournalBytes())+" in "+render.Plural(room.GetTasks(), "task"))
	render.Field(out, "Files", fmt.Sprintf("%s, of which %s are only in middle steps, which `pi-harness prune` frees",
		megabytes(room.GetFileBytes()), megabytes(room.GetStepFileBytes())))
	render.Field(out, "Unused", megabytes(room.GetUnusedFileBytes())+" of files, which go within four hours")
	if room.GetDatabaseBytes() > 0 {
		render.Field(out, "Database", megabytes(room.GetDatabaseBytes())+" on disk for all tenants, with indexes and free space")
	}
	if len(room.GetLargest()) == 0 {
		return
	}
	rows := [][]terminal.Span{terminal.Row(terminal.Bold, "LARGEST TASKS", "JOURNAL", "FILES", "IN MIDDLE STEPS")}
	for _, task := range room.GetLargest() {
		rows = append(rows, terminal.Row(terminal.Plain, task.GetId(),
			megabytes(task.GetJournalBytes()), megabytes(task.GetFileBytes()), megabytes(task.GetStepFileBytes())))
	}
	out.Printf("\n")
	out.Table("", rows)
}

func megabytes(size int64) string { return fmt.Sprintf("%.1f MB", float64(size)/1e6) }

func pruneCommand(a *app) *cobra.Command {
	var age longDuration
	command := a.onServer(&cobra.Command{
		Use:   "prune [ID]... [--older-than DURATION]",
		Short: "Free the files of ended tasks' middle steps",
		Long: `Free the files of ended tasks' middle steps. Those steps can then no longer be forked or compared.
A task keeps its journal, its result and its last files, and can still be resumed or forked from its end.`,
	}, func(ctx context.Context, server *server, args []string) error {
		if (len(args) > 0) == (age > 0) {
			return usagef("name the tasks to prune, or give --older-than, such as --older-than 30d")
		}
		ids, err := server.tasksToPrune(ctx, args, time.Duration(age))
		if err != nil {
			return err
		}
		var tasks, snapshots int32
		for _, id := range ids {
			pruned, err := server.Storage.PruneTask(ctx, &harnessv1.PruneTaskRequest{Id: id})
			if err != nil {
				return err
			}
			tasks, snapshots = tasks+min(pruned.GetSnapshots(), 1), snapshots+pruned.GetSnapshots()
		}
		return a.answer(map[string]int32{"tasks": tasks, "snapshots": snapshots}, func() {
			a.out.Printf("Pruned %s of %s. Files that nothing else keeps go within four hours.\n", render.Plural(snapshots, "snapshot"), render.Plural(tasks, "task"))
		})
	})
	command.Flags().Var(&age, "older-than", "every task that ended more than this `DURATION` ago, such as 30d")
	return command
}

// tasksToPrune finds the named tasks or, with no names, those that ended more than age ago.
func (s *server) tasksToPrune(ctx context.Context, names []string, age time.Duration) (ids []string, err error) {
	for _, name := range names {
		task, err := s.findTask(ctx, name)
		if err != nil {
			return nil, err
		}
		ids = append(ids, task.GetId())
	}
	request := &harnessv1.ListTasksRequest{PageSize: 1000, States: []harnessv1.TaskState{
		harnessv1.TaskState_TASK_STATE_SUCCEEDED, harnessv1.TaskState_TASK_STATE_FAILED, harnessv1.TaskState_TASK_STATE_CANCELLED,
	}}
	for more := len(names) == 0; more; more = request.GetPageToken() != "" {
		page, err := s.Tasks.ListTasks(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, task := range page.GetTasks() {
			if task.GetEndTime() != nil && time.Since(task.GetEndTime().AsTime()) > age {
				ids = append(ids, task.GetId())
			}
		}
		request.PageToken = page.GetNextPageToken()
	}
	return ids, nil
}
