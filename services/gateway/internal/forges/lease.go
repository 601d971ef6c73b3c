package forges

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"sync"
	"time"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

const (
	leaseTerm  = 10 * time.Second
	renewEvery = time.Second
	// writeGrace is how long a write to a forge may go on after the gateway has stopped acting. The gateway stops that
	// much before its lease ends, so its successor sees the write.
	writeGrace = 3 * time.Second
)

// Run competes for the lease, and watches the repositories while it holds it. It returns once ctx ends.
func (s *Service) Run(ctx context.Context) {
	if len(s.repositories) == 0 {
		return
	}
	stop, err := bus.OnForgeHint(s.nats, s.takeHint)
	if err != nil {
		s.log.Warn("webhooks that reach other gateways will not be heard", "error", err)
	} else {
		defer stop()
	}
	for holder := rand.Text(); ctx.Err() == nil; sleep.For(ctx, renewEvery) {
		if until, held := s.hold(ctx, holder, leaseTerm); held {
			s.lead(ctx, holder, until)
			s.hold(context.WithoutCancel(ctx), holder, 0)
			holder = rand.Text()
		}
	}
}

// lead returns when the lease could not be renewed in time, and all that it started has stopped.
func (s *Service) lead(ctx context.Context, holder string, until time.Time) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	expiry := time.AfterFunc(time.Until(until), stop)
	defer expiry.Stop()

	var running sync.WaitGroup
	defer running.Wait()
	watchers := map[string]*watcher{}
	for _, r := range s.repositories {
		w := newWatcher(s, r, holder)
		watchers[r.id()] = w
		running.Go(func() { w.run(ctx) })
	}
	s.watchers.Store(&watchers)
	defer s.watchers.Store(nil)
	s.log.Info("watching forges", "repositories", len(watchers))

	for sleep.For(ctx, renewEvery) {
		if until, held := s.hold(ctx, holder, leaseTerm); held {
			expiry.Reset(time.Until(until))
		}
	}
}

// hold takes or renews the lease, and returns until when it is safe to act. The holder's troubles travel with the lease.
func (s *Service) hold(ctx context.Context, holder string, term time.Duration) (until time.Time, held bool) {
	troubles := map[string]trouble{}
	if watchers := s.watchers.Load(); watchers != nil {
		for id, w := range *watchers {
			if found := w.trouble.Load(); found != nil {
				troubles[id] = *found
			}
		}
	}
	status, _ := json.Marshal(troubles) // It holds only strings.
	ctx, cancel := context.WithTimeout(ctx, 2*renewEvery)
	defer cancel()
	until = time.Now().Add(term - writeGrace)
	lease, err := s.store.HoldForgeLease(ctx, &checkpointv1.HoldForgeLeaseRequest{Holder: holder, Seconds: int32(term.Seconds()), Status: status})
	var reported map[string]trouble
	if err == nil && json.Unmarshal(lease.GetStatus(), &reported) == nil {
		s.troubles.Store(&reported)
	}
	return until, lease.GetHeld()
}

// finishing returns a context for one write to a forge, which outlasts ctx by writeGrace unless ctx has already ended.
func finishing(ctx context.Context) (context.Context, func()) {
	if ctx.Err() != nil {
		return ctx, func() {}
	}
	write, cancel := context.WithCancel(context.WithoutCancel(ctx))
	forget := context.AfterFunc(ctx, func() { time.AfterFunc(writeGrace, cancel) })
	return write, func() {
		forget()
		cancel()
	}
}
