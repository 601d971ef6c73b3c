package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/crashpoint"
	"github.com/piharness/pi-harness/internal/platform/journal"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/agent"
	"github.com/piharness/pi-harness/services/orchestrator/internal/alert"
	"github.com/piharness/pi-harness/services/orchestrator/internal/lease"
	"github.com/piharness/pi-harness/services/orchestrator/internal/placement"
	"github.com/piharness/pi-harness/services/orchestrator/internal/replica"
	"github.com/piharness/pi-harness/services/orchestrator/internal/router"
	"github.com/piharness/pi-harness/services/orchestrator/internal/salvage"
)

const (
	// lastWrites is how long the final commits may take when the checkpoint service is away during a shutdown.
	lastWrites = 5 * time.Second
	// afterFault is how long a stream waits after its driver failed, so that a bug is not retried in a tight loop.
	afterFault = 30 * time.Second
)

// incarnation is one registration of the orchestrator with the checkpoint service. If it expires, a new one begins.
type incarnation struct {
	replica.Replica
	id       string
	presence *journal.Presence
	// leases maps a streamKey to the *lease.Lease that is held on it.
	leases sync.Map
}

type streamKey struct{ task, name string }

// live works until ctx ends or the incarnation is given up for dead.
func live(ctx context.Context, cfg Config, shared replica.Replica) error {
	in := &incarnation{Replica: shared}
	presence, err := in.Journal.Attend(ctx, &checkpointv1.Process{Name: cfg.Name, Port: portOf(cfg.Listener)}, in.fetchMail)
	if err != nil {
		return fmt.Errorf("register with the checkpoint service: %w", err)
	}
	defer presence.Leave()
	in.id, in.presence = presence.Incarnation(), presence
	unsubscribe, err := bus.OnMail(cfg.NATS, in.id, in.fetchMail)
	if err != nil {
		return fmt.Errorf("listen for mail: %w", err)
	}
	defer unsubscribe()

	alive, die := context.WithCancel(context.WithoutCancel(ctx))
	defer die()
	draining, drain := context.WithCancel(ctx)
	defer drain()
	stopping, stop := context.WithCancel(alive)
	defer stop()
	in.Draining, in.Stopping, in.Fleet = draining, stopping, placement.Watch(alive, cfg.Links, presence)
	go func() {
		defer die()
		defer drain()
		if in.survives(alive, ctx.Done()) && in.survives(alive, timeout(alive, cfg.Drain)) {
			stop()
			in.survives(alive, timeout(alive, lastWrites))
		}
	}()
	return bus.ConsumeWork(draining, cfg.NATS, cfg.Slots, func(_ context.Context, work bus.Work) {
		if presence.InTouch() {
			in.serve(alive, work)
		} else {
			// It could not claim the stream, and would keep the work from a replica that can.
			work.Retry()
		}
	})
}

func portOf(listener net.Listener) int32 {
	if listener != nil {
		if address, isTCP := listener.Addr().(*net.TCPAddr); isTCP {
			return int32(address.Port)
		}
	}
	return 0
}

// survives reports whether the incarnation is still alive when done closes.
func (in *incarnation) survives(alive context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-in.presence.Expired():
		in.Log.Warn("given up for dead; dropping every stream and starting over")
	case <-alive.Done():
	}
	return false
}

func timeout(ctx context.Context, after time.Duration) <-chan struct{} {
	ctx, cancel := context.WithCancel(ctx)
	time.AfterFunc(after, cancel)
	return ctx.Done()
}

func (in *incarnation) fetchMail(stream *checkpointv1.StreamId) {
	if held, ok := in.leases.Load(streamKey{stream.GetTaskId(), stream.GetName()}); ok {
		held.(*lease.Lease).FetchMail()
	}
}

func (in *incarnation) serve(ctx context.Context, work bus.Work) {
	crashpoint.Reach("orchestrator.before_claim")
	held, err := lease.Claim(ctx, in.Journal, work.Stream, in.id)
	if err != nil {
		work.Retry()
		return
	}
	crashpoint.Reach("orchestrator.before_ack")
	work.Ack()
	crashpoint.Reach("orchestrator.after_ack")
	if held == nil {
		return
	}
	defer held.Close()
	key := streamKey{work.Stream.GetTaskId(), work.Stream.GetName()}
	in.leases.Store(key, held)
	defer in.leases.CompareAndDelete(key, held)
	replica.Streams.Inc()
	defer replica.Streams.Dec()

	switch err := in.drive(held); {
	case err == nil || ctx.Err() != nil:
	case errors.Is(err, journal.ErrLeaseLost):
		in.Log.Info("lease lost", replica.About(held)...)
		// An executor may have said so wrongly, and a lease that is still held must not be left idle.
		_ = held.Drop(time.Now())
	default:
		in.Log.Error("stream put aside", append(replica.About(held), "error", err)...)
		if !in.salvage(held) {
			// The report lasts longer than the wait, so that a fault which repeats shows without a gap.
			in.presence.ReportFault(held.Stream.GetTaskId(), afterFault+10*time.Second)
			_ = held.Drop(time.Now().Add(afterFault)) // If this fails too, the lease is already gone.
		}
	}
}

// salvage reports whether it stopped and released a stream that cannot be driven.
func (in *incarnation) salvage(held *lease.Lease) bool {
	stopped, err := salvage.Stop(&in.Replica, held)
	if err != nil {
		in.Log.Error("stream not stopped", append(replica.About(held), "error", err)...)
	}
	return stopped && err == nil
}

func (in *incarnation) drive(held *lease.Lease) (err error) {
	defer replica.Recover(in.Log, &err)
	if held.Stream.GetName() == journal.Pipeline {
		return router.Drive(&in.Replica, held)
	}
	if alert.Exports(held.Stream.GetName()) {
		return alert.Drive(&in.Replica, held)
	}
	return agent.Drive(&in.Replica, held)
}
