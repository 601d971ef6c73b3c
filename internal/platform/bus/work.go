package bus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/platform/sleep"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

const (
	workStream        = "PI_HARNESS_WORK"
	workSubject       = "pi-harness.work."
	workConsumer      = "orchestrators"
	traceparentHeader = "traceparent"

	// ackWait is how long work that was sent to a frozen orchestrator waits before it is redelivered. A claim takes
	// milliseconds.
	ackWait = 3 * time.Second
	// pullWait bounds how long an orchestrator waits on a consumer that NATS has lost.
	pullWait   = 2 * time.Second
	maxPull    = 64
	retryDelay = 100 * time.Millisecond
)

// Work names a stream that was runnable when it was published. It may no longer be, which a claim finds out.
type Work struct {
	Stream      *checkpointv1.StreamId
	Traceparent string

	msg jetstream.Msg
}

// Ack takes the message off the queue. Call it once the claim has been answered, either way.
func (w Work) Ack() { _ = w.msg.Ack() }

// Retry hands the message back, for any worker to get shortly.
func (w Work) Retry() { _ = w.msg.NakWithDelay(retryDelay) }

// PublishWork adds a stream to a work queue, without waiting for NATS to store it.
func PublishWork(nc *nats.Conn, queue string, stream *checkpointv1.StreamId, traceparent string) error {
	data, err := proto.Marshal(stream)
	if err != nil {
		return err
	}
	msg := &nats.Msg{Subject: workSubject + token(queue), Data: data}
	if traceparent != "" {
		msg.Header = nats.Header{traceparentHeader: {traceparent}}
	}
	return nc.PublishMsg(msg)
}

// OldestWork returns the age of the oldest message that no orchestrator has acknowledged, or zero when there is none.
// Whatever was published before that is no longer in NATS. It creates the queue if need be.
func OldestWork(ctx context.Context, nc *nats.Conn) (time.Duration, error) {
	stream, err := openQueue(ctx, nc)
	if err != nil {
		return 0, err
	}
	info := stream.CachedInfo()
	if info.State.Msgs == 0 {
		return 0, nil
	}
	return max(0, info.TimeStamp.Sub(info.State.FirstTime)), nil
}

// ProbeQueue returns the reason why the work queue cannot store a message, which PublishWork does not wait to hear.
func ProbeQueue(ctx context.Context, nc *nats.Conn) error {
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	// This is no stream's id, so the worker that gets it discards it.
	_, err = js.Publish(ctx, workSubject+"probe", []byte{0xff})
	return err
}

// ConsumeWork calls handle for the work of every queue, each call on its own goroutine and at most slots at once. It
// keeps going if NATS restarts or loses its data. It returns nil once ctx has ended and every call has returned.
func ConsumeWork(ctx context.Context, nc *nats.Conn, slots int, handle func(context.Context, Work)) error {
	if slots < 1 {
		return fmt.Errorf("consume work: need at least one slot, not %d", slots)
	}
	w := &worker{free: semaphore.NewWeighted(int64(slots)), handle: handle}
	defer w.calls.Wait()
	for failures := 0; ctx.Err() == nil; {
		consumer, err := openConsumer(ctx, nc)
		switch {
		case err == nil:
			failures = 0
			for w.pull(ctx, consumer) {
			}
		case nc.IsClosed() && ctx.Err() == nil:
			return fmt.Errorf("consume work: %w", nats.ErrConnectionClosed)
		default:
			failures++
			if failures%100 == 10 {
				slog.Warn("cannot read the work queue; still trying", "error", err)
			}
			sleep.For(ctx, retryDelay)
		}
	}
	return nil
}

type worker struct {
	free   *semaphore.Weighted
	handle func(context.Context, Work)
	calls  sync.WaitGroup
}

// pull asks for no more messages than there are free slots, so that none waits here while another orchestrator is idle.
// It reports whether any came, which shows that the consumer still exists.
func (w *worker) pull(ctx context.Context, consumer jetstream.Consumer) bool {
	if w.free.Acquire(ctx, 1) != nil {
		return false
	}
	asked, got := 1, 0
	for asked < maxPull && w.free.TryAcquire(1) {
		asked++
	}
	defer func() { w.free.Release(int64(asked - got)) }()

	pullCtx, cancel := context.WithTimeout(ctx, pullWait)
	defer cancel()
	batch, err := consumer.Fetch(asked, jetstream.FetchContext(pullCtx))
	if err != nil {
		return false
	}
	for msg := range batch.Messages() {
		work := Work{Stream: new(checkpointv1.StreamId), Traceparent: msg.Headers().Get(traceparentHeader), msg: msg}
		if proto.Unmarshal(msg.Data(), work.Stream) != nil {
			_ = msg.Term()
			continue
		}
		got++
		w.calls.Go(func() {
			defer w.free.Release(1)
			w.handle(ctx, work)
		})
	}
	return got > 0
}

func openQueue(ctx context.Context, nc *nats.Conn) (jetstream.Stream, error) {
	if !nc.IsConnected() {
		return nil, fmt.Errorf("open the work queue: %w", errors.Join(nats.ErrDisconnected, nc.LastError()))
	}
	ctx, cancel := context.WithTimeout(ctx, pullWait)
	defer cancel()
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	stream, err := js.Stream(ctx, workStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		config := jetstream.StreamConfig{
			Name:      workStream,
			Subjects:  []string{workSubject + "*"},
			Retention: jetstream.WorkQueuePolicy,
			// The queue is kept in memory, since Postgres can rebuild it and a queue on disk makes and deletes a file each
			// time that it empties. A NATS cluster still keeps it on disk, so that its servers keep their Raft state.
			Storage: jetstream.MemoryStorage,
		}
		if nc.ConnectedClusterName() != "" {
			config.Replicas, config.Storage = 3, jetstream.FileStorage
		}
		stream, err = js.CreateStream(ctx, config)
	}
	if err != nil {
		return nil, fmt.Errorf("open the work queue: %w", err)
	}
	return stream, nil
}

func openConsumer(ctx context.Context, nc *nats.Conn) (jetstream.Consumer, error) {
	stream, err := openQueue(ctx, nc)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, pullWait)
	defer cancel()
	consumer, err := stream.Consumer(ctx, workConsumer)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
			Durable:       workConsumer,
			AckPolicy:     jetstream.AckExplicitPolicy,
			AckWait:       ackWait,
			MaxAckPending: -1,
		})
	}
	return consumer, err
}
