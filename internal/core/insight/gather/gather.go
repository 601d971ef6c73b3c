// Package gather reads what package insight works on through the public API, for the command line and the console.
package gather

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const eventPage, taskPage = piharness.EventPage, 1000

// Tasks returns the newest tasks that fit a request, up to a limit.
func Tasks(ctx context.Context, api harnessv1.TaskServiceClient, request *harnessv1.ListTasksRequest, limit int) ([]*harnessv1.Task, error) {
	request = proto.CloneOf(request)
	var tasks []*harnessv1.Task
	for len(tasks) < limit {
		request.PageSize = int32(min(taskPage, limit-len(tasks)))
		page, err := api.ListTasks(ctx, request)
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, page.GetTasks()...)
		request.PageToken = page.GetNextPageToken()
		if request.PageToken == "" {
			break
		}
	}
	return tasks, nil
}

// Trace reads a task's journal.
func Trace(ctx context.Context, api harnessv1.TaskServiceClient, task *harnessv1.Task) (*insight.Trace, error) {
	trace := insight.NewTrace(task)
	return trace, CatchUp(ctx, api, trace, task)
}

// CatchUp adds to a trace the events that the task has had since. On an error it leaves the trace as it was.
// Events are numbered without gaps, so several parts can be fetched at once.
func CatchUp(ctx context.Context, api harnessv1.TaskServiceClient, trace *insight.Trace, task *harnessv1.Task) error {
	const partsAtOnce = 4
	if task.GetLastSeq() <= trace.Seq {
		return nil
	}
	parts := make([][]*harnessv1.Event, (task.GetLastSeq()-trace.Seq+eventPage-1)/eventPage)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partsAtOnce)
	for i := range parts {
		group.Go(func() error {
			after := trace.Seq + int64(i)*eventPage
			for event, err := range piharness.Events(ctx, api.ListEvents, &harnessv1.ListEventsRequest{Id: task.GetId(), AfterSeq: after}) {
				if err != nil {
					return fmt.Errorf("read the journal: %w", err)
				}
				parts[i] = append(parts[i], event)
				if event.GetSeq() >= min(after+eventPage, task.GetLastSeq()) {
					break
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	trace.Update(task)
	for _, event := range slices.Concat(parts...) {
		trace.Add(event)
	}
	return nil
}

// Tools sums up the tool calls of tasks. It passes over a task that has been deleted meanwhile.
func Tools(ctx context.Context, api harnessv1.TaskServiceClient, tasks []*harnessv1.Task) ([]*insight.ToolStats, error) {
	const tasksAtOnce = 8
	var mu sync.Mutex
	tally := insight.ToolTally{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(tasksAtOnce)
	for _, task := range tasks {
		// A fork's first events are its ancestor's, and count there.
		request := &harnessv1.ListEventsRequest{Id: task.GetId(), AfterSeq: task.GetForkedFrom().GetSeq(), Types: []string{"tool.result"}}
		group.Go(func() error {
			for event, err := range piharness.Events(ctx, api.ListEvents, request) {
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
