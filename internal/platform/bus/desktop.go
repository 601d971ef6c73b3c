package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	// desktopSilence is five of a desktop's heartbeats.
	desktopSilence = 15 * time.Second
	// desktopAbsence lets a desktop whose gateway has gone find another.
	desktopAbsence = 3 * time.Second
)

// With these errors a request has certainly not been delivered.
var (
	ErrNoDesktop       = errors.New("no desktop is attached")
	ErrRequestTooLarge = errors.New("the call is larger than one NATS message, which is usually 1 MB")
)

// Desktop sends requests to the daemon on one person's computer. Unlike other messages, they are never resent.
type Desktop struct {
	nc      *nats.Conn
	subject string
}

// DesktopOf returns the desktop that has joined with the tenant's token of that name.
func DesktopOf(nc *nats.Conn, tenant, owner string) Desktop {
	return Desktop{nc, "pi-harness.desktop." + token(tenant) + "." + token(owner)}
}

func (d Desktop) answers(id string) string { return d.subject + ".answer." + token(id) }

// Attach passes requests to deliver until ctx ends, or returns nil when another desktop has attached in this one's place.
func (d Desktop) Attach(ctx context.Context, deliver func(*harnessv1.DesktopRequest) error) error {
	messages := make(chan *nats.Msg, 1024)
	self, arrivals := rand.Text(), d.subject+".attached"
	// The queue group keeps a request from reaching two desktops while one takes over from the other.
	for subject, queue := range map[string]string{d.subject: "desktop", arrivals: ""} {
		sub, err := d.nc.ChanQueueSubscribe(subject, queue, messages)
		if err != nil {
			return fmt.Errorf("subscribe to %s: %w", subject, err)
		}
		defer func() { _ = sub.Unsubscribe() }()
	}
	if err := d.nc.Publish(arrivals, []byte(self)); err != nil {
		return err
	}
	// Receiving its own announcement shows that the subscriptions are active, and that any later announcement is from a
	// newer desktop.
	for attached := false; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case message := <-messages:
			request := &harnessv1.DesktopRequest{}
			switch {
			case message.Subject != arrivals:
				if proto.Unmarshal(message.Data, request) != nil {
					continue
				}
			case string(message.Data) == self:
				attached = true
			case attached:
				return nil
			default:
				continue
			}
			if err := deliver(request); err != nil {
				return err
			}
		}
	}
}

// Answer sends an answer to whoever asked.
func (d Desktop) Answer(answer *harnessv1.DesktopAnswer) error {
	data, err := proto.Marshal(answer)
	if err != nil {
		return err
	}
	return d.nc.Publish(d.answers(answer.Id), data)
}

// Ask gives a request an id, delivers it at most once and waits for its answer. If it gives up, it cancels the request.
func (d Desktop) Ask(ctx context.Context, request *harnessv1.DesktopRequest) (*harnessv1.DesktopAnswer, error) {
	request.Id = rand.Text()
	data, err := proto.Marshal(request)
	if err != nil {
		return nil, err
	}
	answers, err := d.nc.SubscribeSync(d.answers(request.Id))
	if err != nil {
		return nil, err
	}
	defer func() { _ = answers.Unsubscribe() }()
	for began := time.Now(); time.Since(began) < desktopAbsence && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		// While it is disconnected the client would keep the request, and send it at any later time.
		if !d.nc.IsConnected() {
			continue
		}
		if err := d.nc.PublishRequest(d.subject, answers.Subject, data); errors.Is(err, nats.ErrMaxPayload) {
			return nil, ErrRequestTooLarge
		} else if err != nil {
			return nil, err
		}
		answer, err := awaitAnswer(ctx, answers)
		if errors.Is(err, nats.ErrNoResponders) {
			continue
		} else if err != nil {
			hint(d.nc, d.subject, &harnessv1.DesktopRequest{Id: request.Id, Kind: &harnessv1.DesktopRequest_Cancel{Cancel: true}})
		}
		return answer, err
	}
	return nil, ErrNoDesktop
}

func awaitAnswer(ctx context.Context, answers *nats.Subscription) (*harnessv1.DesktopAnswer, error) {
	answer := &harnessv1.DesktopAnswer{Working: true}
	for answer.Working {
		patient, cancel := context.WithTimeout(ctx, desktopSilence)
		message, err := answers.NextMsgWithContext(patient)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			return nil, errors.New("the desktop stopped answering")
		} else if err != nil {
			return nil, err
		}
		if err := proto.Unmarshal(message.Data, answer); err != nil {
			return nil, err
		}
	}
	return answer, nil
}
