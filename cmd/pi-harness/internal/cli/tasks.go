package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/insight/gather"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	taskPage = 200
	// prefixSearch bounds the newest tasks among which the start of an id is looked for.
	prefixSearch = 2000
	// settleLimit bounds the wait for a durable request to show in the task, which takes an orchestrator.
	settleLimit = 10 * time.Second
)

// taskAction is the body of a command whose first argument is a task. It gets the other arguments.
type taskAction func(ctx context.Context, server *server, task *harnessv1.Task, args []string) error

// onTask finishes a command whose first argument is a task's id, or the start of one.
func (a *app) onTask(command *cobra.Command, action taskAction) *cobra.Command {
	if command.Args == nil {
		command.Args = cobra.ExactArgs(1)
	}
	command.ValidArgsFunction = a.completeTask
	return a.onServer(command, func(ctx context.Context, server *server, args []string) error {
		task, err := server.findTask(ctx, args[0])
		if err != nil {
			return err
		}
		return action(ctx, server, task, args[1:])
	})
}

func (s *server) findTask(ctx context.Context, id string) (*harnessv1.Task, error) {
	id = strings.TrimPrefix(strings.TrimSpace(id), "pi-harness/")
	if id == "" {
		return nil, usagef("the task's id is empty: `pi-harness list` shows the ids")
	}
	task, err := s.Tasks.GetTask(ctx, &harnessv1.GetTaskRequest{Id: id})
	if code := status.Code(err); code != codes.NotFound && code != codes.InvalidArgument {
		return task, err
	}
	tasks, err := gather.Tasks(ctx, s.Tasks, &harnessv1.ListTasksRequest{}, prefixSearch)
	if err != nil {
		return nil, err
	}
	var matches []string
	for _, task := range tasks {
		if strings.HasPrefix(task.GetId(), id) {
			matches = append(matches, task.GetId())
		}
	}
	switch len(matches) {
	case 0:
		return nil, usagef("there is no task %s: `pi-harness list` shows the ids", id)
	case 1:
		return s.Tasks.GetTask(ctx, &harnessv1.GetTaskRequest{Id: matches[0]})
	}
	return nil, usagef("%s is the start of %d ids: %s", id, len(matches), render.Some(matches))
}

// completeTask offers the ids of recent tasks. It never starts a server.
func (a *app) completeTask(command *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), 2*time.Second)
	defer cancel()
	server, err := a.dial(false)
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	tasks, _ := gather.Tasks(ctx, server.Tasks, &harnessv1.ListTasksRequest{}, taskPage)
	var ids []cobra.Completion
	for _, task := range tasks {
		if strings.HasPrefix(task.GetId(), prefix) {
			ids = append(ids, cobra.CompletionWithDesc(terminal.Line(task.GetId()), render.State(task.GetState()).Text+" "+terminal.Brief(task.GetGoal(), 60)))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

// await polls a task, across restarts of the server, until done is true of it.
func (s *server) await(ctx context.Context, id string, done func(*harnessv1.Task) bool) (*harnessv1.Task, error) {
	for delay := 2 * time.Millisecond; ; delay = min(2*delay, 250*time.Millisecond) {
		task, err := s.Tasks.GetTask(ctx, &harnessv1.GetTaskRequest{Id: id})
		if err == nil && done(task) {
			return task, nil
		}
		if err != nil && status.Code(err) != codes.Unavailable {
			return nil, err
		}
		if !sleep.For(ctx, delay) {
			return nil, ctx.Err()
		}
	}
}

// current gets a task, across restarts of the server.
func (s *server) current(ctx context.Context, id string) (*harnessv1.Task, error) {
	return s.await(ctx, id, func(*harnessv1.Task) bool { return true })
}

// settle waits a little for a request to take effect, so that the next command does not see the task as it was.
func (s *server) settle(ctx context.Context, task *harnessv1.Task, done func(*harnessv1.Task) bool) *harnessv1.Task {
	ctx, cancel := context.WithTimeout(ctx, settleLimit)
	defer cancel()
	if settled, err := s.await(ctx, task.GetId(), done); err == nil {
		return settled
	}
	return task
}

// confirm answers a command that changed a task.
func (a *app) confirm(task *harnessv1.Task, remark string) error {
	return a.answer(task, func() { a.out.Printf("Task %s is %s%s.\n", task.GetId(), render.State(task.GetState()), remark) })
}
