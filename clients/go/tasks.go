package piharness

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// EventPage is how many events Journal and Events ask for at a time.
const EventPage = 1000

// Submit creates one task, trying until the server answers or ctx ends. It supplies a request id if spec has none.
func (c *Client) Submit(ctx context.Context, spec *harnessv1.TaskSpec) (*harnessv1.Task, error) {
	spec = proto.CloneOf(spec)
	spec.RequestId = cmp.Or(spec.GetRequestId(), rand.Text())
	return retryCall(ctx, c, c.Tasks.CreateTask, spec)
}

// Watch yields each event after afterSeq once and in order, until the task has succeeded, failed or been
// cancelled. It reconnects for as long as ctx lasts. An error is the last thing that it yields.
func (c *Client) Watch(ctx context.Context, id string, afterSeq int64, previews bool) iter.Seq2[*harnessv1.WatchEventsResponse, error] {
	return func(yield func(*harnessv1.WatchEventsResponse, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		seq := afterSeq
		for attempt := 0; ; attempt++ {
			stream, err := c.Tasks.WatchEvents(ctx, &harnessv1.WatchEventsRequest{Id: id, AfterSeq: seq, Previews: previews})
			for err == nil {
				var item *harnessv1.WatchEventsResponse
				if item, err = stream.Recv(); err != nil {
					break
				}
				attempt, seq = 0, max(seq, item.GetEvent().GetSeq())
				if !yield(item, nil) {
					return
				}
			}
			if errors.Is(err, io.EOF) {
				return
			}
			if err := c.waitOut(ctx, err, attempt); err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

// Wait returns the task once it has succeeded, failed or been cancelled. It goes on waiting while the task
// is paused or waits for a person.
func (c *Client) Wait(ctx context.Context, id string) (*harnessv1.Task, error) {
	for {
		reply, err := retryCall(ctx, c, c.Tasks.WaitTask, &harnessv1.WaitTaskRequest{Id: id})
		if err != nil || reply.GetEnded() {
			return reply.GetTask(), err
		}
	}
}

// Journal yields the events so far that fit a request, waiting out a server that is away. An error is the last thing
// that it yields.
func (c *Client) Journal(ctx context.Context, request *harnessv1.ListEventsRequest) iter.Seq2[*harnessv1.Event, error] {
	return Events(ctx, func(ctx context.Context, page *harnessv1.ListEventsRequest, _ ...grpc.CallOption) (*harnessv1.ListEventsResponse, error) {
		return retryCall(ctx, c, c.Tasks.ListEvents, page)
	}, request)
}

// Events is Journal for any ListEvents, such as the generated client's, which fails at once if the server is away.
func Events(ctx context.Context, list func(context.Context, *harnessv1.ListEventsRequest, ...grpc.CallOption) (*harnessv1.ListEventsResponse, error),
	request *harnessv1.ListEventsRequest,
) iter.Seq2[*harnessv1.Event, error] {
	return func(yield func(*harnessv1.Event, error) bool) {
		request := proto.CloneOf(request)
		request.PageSize = EventPage
		for more := true; more; {
			page, err := list(ctx, request)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, event := range page.GetEvents() {
				if !yield(event, nil) {
					return
				}
			}
			more, request.AfterSeq = page.GetMore(), page.GetNextAfterSeq()
		}
	}
}

// Steer delivers a message once, trying until the server answers or ctx ends.
func (c *Client) Steer(ctx context.Context, request *harnessv1.SteerTaskRequest) (*harnessv1.Task, error) {
	request = proto.CloneOf(request)
	request.RequestId = cmp.Or(request.GetRequestId(), rand.Text())
	return retryCall(ctx, c, c.Tasks.SteerTask, request)
}

// Continue asks once for more work on a task's result, trying until the server answers or ctx ends. Wait then returns
// the new result. For a task that came from a checkout, repository.Continue also brings in the commits on its branch.
func (c *Client) Continue(ctx context.Context, request *harnessv1.ContinueTaskRequest) (*harnessv1.Task, error) {
	request = proto.CloneOf(request)
	request.RequestId = cmp.Or(request.GetRequestId(), rand.Text())
	return retryCall(ctx, c, c.Tasks.ContinueTask, request)
}

// Sync is Continue for merging the task's base. For a task that came from a checkout, use repository.Sync.
func (c *Client) Sync(ctx context.Context, request *harnessv1.SyncTaskRequest) (*harnessv1.Task, error) {
	request = proto.CloneOf(request)
	request.RequestId = cmp.Or(request.GetRequestId(), rand.Text())
	return retryCall(ctx, c, c.Tasks.SyncTask, request)
}
