package rest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

const (
	// keepAlive is under the idle limit of common proxies.
	keepAlive = 15 * time.Second
	// stallLimit drops a client that has stopped reading. It can resume.
	stallLimit = time.Minute
)

func watchRequest(r *http.Request, id string) (*harnessv1.WatchEventsRequest, error) {
	request := &harnessv1.WatchEventsRequest{}
	err := strictQuery{}.Parse(request, r.URL.Query(), &utilities.DoubleArray{})
	if err != nil {
		return nil, refuse.Invalid.Errorf("a stream takes only after_seq and previews: %v", err)
	}
	if last := r.Header.Get("Last-Event-ID"); last != "" {
		request.AfterSeq, err = strconv.ParseInt(last, 10, 64)
		if err != nil {
			return nil, refuse.Invalid.Errorf("Last-Event-ID is %.50q: it is the seq of the last event received", last)
		}
	}
	request.Id = id
	return request, nil
}

func serveEvents(w http.ResponseWriter, r *http.Request, tasks harnessv1.TaskServiceClient, id string) {
	ctx, cancel := context.WithCancel(AsCaller(r))
	defer cancel()
	stream, err := openEvents(ctx, r, tasks, id)
	if errors.Is(err, io.EOF) {
		// This is how a browser's EventSource is told to stop reconnecting.
		w.WriteHeader(http.StatusNoContent)
		return
	} else if err != nil {
		WriteError(w, err)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")

	frames := make(chan string, 64)
	go func() {
		defer close(frames)
		for open := true; open; {
			var frame string
			frame, open = nextFrame(stream)
			select {
			case frames <- frame:
			case <-ctx.Done():
				return
			}
		}
	}()
	control := http.NewResponseController(w)
	for frame, open := ": open\n\n", true; open; {
		_ = control.SetWriteDeadline(time.Now().Add(stallLimit))
		if _, err := io.WriteString(w, frame); err != nil || len(frames) == 0 && control.Flush() != nil {
			return
		}
		select {
		case frame, open = <-frames:
		case <-time.After(keepAlive):
			frame = ": waiting\n\n"
		}
	}
}

// openEvents returns io.EOF if the task has ended and has no event to send.
func openEvents(ctx context.Context, r *http.Request, tasks harnessv1.TaskServiceClient, id string) (grpc.ServerStreamingClient[harnessv1.WatchEventsResponse], error) {
	request, err := watchRequest(r, id)
	if err != nil {
		return nil, err
	}
	stream, err := tasks.WatchEvents(ctx, request)
	if err != nil {
		return nil, err
	}
	if header, _ := stream.Header(); header == nil {
		_, err = stream.Recv()
	}
	return stream, err
}

func nextFrame(stream grpc.ServerStreamingClient[harnessv1.WatchEventsResponse]) (frame string, more bool) {
	item, err := stream.Recv()
	switch {
	case errors.Is(err, io.EOF) || status.Code(err) == codes.Unavailable:
		// The client reconnects, and learns then whether there is more.
		return "", false
	case err != nil:
		return format("event: error", status.Convert(err).Proto()), false
	case item.GetPreview() != nil:
		return format("event: preview", item.GetPreview()), true
	}
	return format(fmt.Sprint("id: ", item.GetEvent().GetSeq()), item.GetEvent()), true
}

// format relies on JSON having no raw line break.
func format(field string, message proto.Message) string {
	data, err := encoding.Marshal(message)
	if err != nil {
		return format("event: error", status.Convert(refuse.Internal.Errorf("encode an event: %v", err)).Proto())
	}
	return field + "\ndata: " + string(data) + "\n\n"
}
