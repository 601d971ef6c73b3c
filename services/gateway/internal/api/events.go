package api

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/insight"
	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

const (
	defaultEventPage = 1000
	maxEventPage     = 10000
	// maxScan bounds the work of one page whose filters match little.
	maxScan = 50000
	// previewBacklog is how many previews a slow watcher may have waiting. More are dropped.
	previewBacklog = 256
)

var eventTypes = journal.Types()

func checkEventType(_, name string) error {
	if !slices.Contains(eventTypes, name) {
		return refuse.Invalid.Errorf("there is no event type %.100q; the types are %s", name, strings.Join(eventTypes, ", "))
	}
	return nil
}

func (t *tasks) ListEvents(ctx context.Context, request *harnessv1.ListEventsRequest) (*harnessv1.ListEventsResponse, error) {
	err := cmp.Or(checkTaskID(request.GetId()), checkName("session", request.GetSession()),
		checkNotNegative("after_seq", request.GetAfterSeq()), checkNotNegative("page_size", request.GetPageSize()),
		checkEach("types", request.GetTypes(), checkEventType))
	if err != nil {
		return nil, err
	}
	wanted := min(cmp.Or(request.GetPageSize(), defaultEventPage), maxEventPage)
	events := t.read(request.GetId(), request.GetSession(), request.GetAfterSeq())
	reply := &harnessv1.ListEventsResponse{NextAfterSeq: request.GetAfterSeq(), More: true}
	// The first read suits a page that filters nothing out.
	for size, scanned, limit := 0, 0, wanted+1; reply.GetMore() && scanned < maxScan; limit = 0 {
		page, err := events.next(ctx, limit)
		if err != nil {
			return nil, err
		}
		for _, event := range page.events {
			if err := events.fillArguments(ctx, event); err != nil {
				return nil, err
			}
			if insight.Matches(request, event) {
				size += proto.Size(event)
				if count := len(reply.GetEvents()); count == int(wanted) || count > 0 && size > maxPageSize {
					return reply, nil
				}
				reply.Events = append(reply.Events, event)
			}
			reply.NextAfterSeq = event.GetSeq()
		}
		reply.More, scanned = page.more, scanned+len(page.events)
	}
	return reply, nil
}

// WatchEvents sends its headers as soon as it knows that it has something to send or to wait for.
func (t *tasks) WatchEvents(request *harnessv1.WatchEventsRequest, stream grpc.ServerStreamingServer[harnessv1.WatchEventsResponse]) error {
	ctx := stream.Context()
	if err := cmp.Or(checkTaskID(request.GetId()), checkNotNegative("after_seq", request.GetAfterSeq())); err != nil {
		return err
	}
	changed, previews := sleep.NewNotifier(), make(chan *harnessv1.Preview, previewBacklog)
	stop, err := bus.OnEvents(t.NATS, request.GetId(), changed.Notify)
	if err != nil {
		return err
	}
	defer stop()
	if request.GetPreviews() {
		// None is sent before the journal has shown that the task is this tenant's.
		stop, err := bus.OnPreview(t.NATS, request.GetId(), func(preview *harnessv1.Preview) {
			select {
			case previews <- preview:
			default:
			}
		})
		if err != nil {
			return err
		}
		defer stop()
	}

	events := t.read(request.GetId(), "", request.GetAfterSeq())
	for first := true; ; first = false {
		page, err := events.next(ctx, 0)
		if err == nil && first && len(page.events) == 0 && !page.final {
			err = stream.SendHeader(nil)
		}
		for i := 0; i < len(page.events) && err == nil; i++ {
			err = events.fillArguments(ctx, page.events[i])
			if err == nil {
				err = stream.Send(&harnessv1.WatchEventsResponse{Item: &harnessv1.WatchEventsResponse_Event{Event: page.events[i]}})
			}
		}
		if err == nil && !page.more && !page.final {
			err = relayPreviews(stream, previews, changed, events)
		}
		if err != nil || page.final {
			return err
		}
	}
}

// relayPreviews returns when there may be new events. It drops the previews of replies that were already sent whole.
func relayPreviews(stream grpc.ServerStreamingServer[harnessv1.WatchEventsResponse], previews <-chan *harnessv1.Preview, changed sleep.Notifier, sent *reader) error {
	for poll := time.After(pollInterval); ; {
		select {
		case <-stream.Context().Done():
			return stream.Context().Err()
		case <-changed:
			return nil
		case <-poll:
			return nil
		case preview := <-previews:
			// A command prints only after the reply that called it.
			if preview.GetOutput() == "" && sent.hasAnswered(preview.GetSession(), preview.GetStep()) {
				continue
			}
			if err := stream.Send(&harnessv1.WatchEventsResponse{Item: &harnessv1.WatchEventsResponse_Preview{Preview: preview}}); err != nil {
				return err
			}
		}
	}
}
