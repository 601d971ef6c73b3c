package bus

import (
	"fmt"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	mailSubject      = "pi-harness.mail."
	eventsSubject    = "pi-harness.events."
	endSubject       = "pi-harness.end."
	previewSubject   = "pi-harness.preview."
	offerSubject     = "pi-harness.offer"
	executorsSubject = "pi-harness.executors"
)

// PublishMail tells a stream's owner that the stream has mail.
func PublishMail(nc *nats.Conn, incarnation string, stream *checkpointv1.StreamId) {
	hint(nc, mailSubject+token(incarnation), stream)
}

// OnMail calls f when one of the incarnation's streams gets mail.
func OnMail(nc *nats.Conn, incarnation string, f func(*checkpointv1.StreamId)) (stop func(), err error) {
	return subscribe(nc, mailSubject+token(incarnation), func(data []byte) {
		if stream := new(checkpointv1.StreamId); proto.Unmarshal(data, stream) == nil {
			f(stream)
		}
	})
}

// PublishEvents says that a task's journal or summary changed.
func PublishEvents(nc *nats.Conn, taskID string) { hint(nc, eventsSubject+token(taskID), nil) }

// OnEvents calls f when the task's journal or summary changes.
func OnEvents(nc *nats.Conn, taskID string, f func()) (stop func(), err error) {
	return subscribe(nc, eventsSubject+token(taskID), func([]byte) { f() })
}

// PublishEnd says that a task may have ended.
func PublishEnd(nc *nats.Conn, taskID string) { hint(nc, endSubject+token(taskID), nil) }

// OnEnd calls f when the task may have ended.
func OnEnd(nc *nats.Conn, taskID string, f func()) (stop func(), err error) {
	return subscribe(nc, endSubject+token(taskID), func([]byte) { f() })
}

// PublishOffer says that a session is on offer to outside workers.
func PublishOffer(nc *nats.Conn) { hint(nc, offerSubject, nil) }

// OnOffer calls f when a session is offered to outside workers.
func OnOffer(nc *nats.Conn, f func()) (stop func(), err error) {
	return subscribe(nc, offerSubject, func([]byte) { f() })
}

// PublishExecutors says that an executor came, went or began to drain.
func PublishExecutors(nc *nats.Conn) { hint(nc, executorsSubject, nil) }

// OnExecutors calls f when the list of executors changes.
func OnExecutors(nc *nats.Conn, f func()) (stop func(), err error) {
	return subscribe(nc, executorsSubject, func([]byte) { f() })
}

// PublishPreview sends text from a reply that is still streaming.
func PublishPreview(nc *nats.Conn, taskID string, preview *harnessv1.Preview) {
	hint(nc, previewSubject+token(taskID), preview)
}

// OnPreview calls f with the task's previews, in order.
func OnPreview(nc *nats.Conn, taskID string, f func(*harnessv1.Preview)) (stop func(), err error) {
	return subscribe(nc, previewSubject+token(taskID), func(data []byte) {
		if preview := new(harnessv1.Preview); proto.Unmarshal(data, preview) == nil {
			f(preview)
		}
	})
}

// hint drops what it cannot send at once: a late hint is worth nothing.
func hint(nc *nats.Conn, subject string, body proto.Message) {
	if data, err := proto.Marshal(body); err == nil && nc.IsConnected() {
		_ = nc.Publish(subject, data)
	}
}

func subscribe(nc *nats.Conn, subject string, f func([]byte)) (stop func(), err error) {
	sub, err := nc.Subscribe(subject, func(msg *nats.Msg) { f(msg.Data) })
	if err != nil {
		return nil, fmt.Errorf("subscribe to %s: %w", subject, err)
	}
	return func() { _ = sub.Unsubscribe() }, nil
}
