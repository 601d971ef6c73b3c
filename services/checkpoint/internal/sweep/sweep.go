// Package sweep does what no request asks for: it fires timers, republishes work that NATS lost, repacks
// journals and applies retention. Every replica runs it, and all of it is safe to do twice.
package sweep

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	"github.com/piharness/pi-harness/services/checkpoint/internal/store"
)

const (
	interval = time.Second
	// shortestSleep paces the timers while those that are due are locked or keep coming.
	shortestSleep = 20 * time.Millisecond
	// publishLag is how long after its commit a wake-up may still be on its way to NATS.
	publishLag    = time.Second
	sweepTimeout  = 30 * time.Second
	stallInterval = 5 * time.Second

	// repackGather lets tasks that end close together share a pass.
	repackGather = 100 * time.Millisecond

	tidyInterval    = time.Minute
	collectInterval = time.Hour
	// blobGrace is twice as long as a client may trust that the store has a blob.
	blobGrace = 2 * time.Hour
	// objectGrace is how long a backup may take to copy an object whose blob is deleted meanwhile.
	objectGrace = 24 * time.Hour
)

// Sweeper holds what the sweeps need.
type Sweeper struct {
	Store *store.Store
	NATS  *nats.Conn
	Log   *slog.Logger
	// Retention is how long an ended task is kept. Zero keeps it for ever.
	Retention time.Duration
}

// Run sweeps until ctx ends.
func (s *Sweeper) Run(ctx context.Context) {
	tidyEvery := tidyInterval
	if s.Retention > 0 {
		tidyEvery = min(tidyInterval, max(s.Retention, interval))
	}
	var loops sync.WaitGroup
	loops.Go(func() { s.repeat(ctx, "wake streams", interval, s.Store.TimerSet(), s.wake) })
	loops.Go(func() { s.repeat(ctx, "republish work", interval, nil, s.republish) })
	loops.Go(func() { s.repeat(ctx, "end stalled transactions", stallInterval, nil, s.endStalls) })
	loops.Go(func() { s.repeat(ctx, "apply retention", tidyEvery, nil, s.tidy) })
	loops.Go(func() { s.repeat(ctx, "repack journals", tidyInterval, s.Store.TaskEnded(), s.repack) })
	loops.Go(func() { s.repeat(ctx, "free repacked rows", collectInterval, s.Store.Repacked(), s.free) })
	if s.Store.Bucket != nil {
		loops.Go(func() { s.repeat(ctx, "move large files to the bucket", tidyInterval, nil, s.moveBlobs) })
		loops.Go(func() { s.repeat(ctx, "delete from the bucket", collectInterval, nil, s.deleteObjects) })
	}
	loops.Wait()
}

// repeat runs a pass now and after each pause. A pass may ask for a shorter pause, and `early` cuts one short.
// It logs when a pass starts to fail and when it recovers.
func (s *Sweeper) repeat(ctx context.Context, what string, pause time.Duration, early <-chan struct{}, pass func(context.Context) (time.Duration, error)) {
	for failing := false; ; {
		sooner, err := pass(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && !failing:
			s.Log.Warn("cannot "+what+"; still trying", "error", err)
		case err == nil && failing:
			s.Log.Info("can " + what + " again")
		}
		failing = err != nil
		if sooner == 0 || sooner > pause {
			sooner = pause
		}
		due := time.After(sooner)
		time.Sleep(shortestSleep)
		select {
		case <-ctx.Done():
			return
		case <-early:
		case <-due:
		}
	}
}

func (s *Sweeper) wake(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	backlog, err := s.Store.Backlog(ctx)
	if err != nil {
		return 0, err
	}
	if backlog.Abandoned {
		err = s.Store.FreeAbandoned(ctx)
	}
	if backlog.NextTimer == nil {
		return 0, err
	}
	if backlog.NextTimer.After(backlog.Now) {
		return backlog.NextTimer.Sub(backlog.Now), err
	}
	return shortestSleep, errors.Join(err, s.Store.FireTimers(ctx))
}

// republish relies on the queue being first in, first out: a stream that was published before NATS's oldest
// message is not in NATS. So a backlog of any size causes no duplicates, and a loss is made good in a second or two.
func (s *Sweeper) republish(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	queued, now, err := s.Store.OldestQueued(ctx)
	if err != nil || queued == nil || now.Sub(*queued) < publishLag {
		return 0, err
	}
	age, err := bus.OldestWork(ctx, s.NATS)
	if cutoff := now.Add(-age - publishLag); err == nil && queued.Before(cutoff) {
		err = s.Store.Republish(ctx, cutoff)
	}
	return 0, err
}

func (s *Sweeper) repack(ctx context.Context) (_ time.Duration, err error) {
	sleep.For(ctx, repackGather)
	for more := true; more && err == nil; {
		ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
		more, err = s.Store.Repack(ctx)
		cancel()
	}
	return 0, err
}

// free sleeps for far longer than it worked, since a vacuum reads a whole index however little there is to free.
func (s *Sweeper) free(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	err := s.Store.FreeRepacked(ctx)
	sleep.For(ctx, min(max(interval, 30*time.Since(began)), tidyInterval))
	return 0, err
}

func (s *Sweeper) endStalls(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, stallInterval)
	defer cancel()
	return 0, s.Store.EndStalledTransactions(ctx)
}

func (s *Sweeper) tidy(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, collectInterval)
	defer cancel()
	if s.Retention > 0 {
		expired, err := s.Store.ExpireTasks(ctx, s.Retention)
		if expired > 0 {
			s.Log.Info("deleted tasks past their retention", "tasks", expired)
		}
		if err != nil {
			return 0, err
		}
	}
	if err := s.Store.Tidy(ctx); err != nil {
		return 0, err
	}
	if mine, err := s.Store.BeginPeriodicJob(ctx, "collect blobs", collectInterval); !mine {
		return 0, err
	}
	deleted, err := s.Store.CollectBlobs(ctx, blobGrace)
	if deleted > 0 {
		s.Log.Info("deleted blobs that nothing needs", "blobs", deleted)
	}
	return 0, err
}

// moveBlobs rests for as long as it worked, which leaves Postgres to the tasks for half of the time.
func (s *Sweeper) moveBlobs(ctx context.Context) (time.Duration, error) {
	for moved := 0; ; {
		began := time.Now()
		pass, cancel := context.WithTimeout(ctx, 4*sweepTimeout)
		found, err := s.Store.MoveBlobs(pass)
		cancel()
		if err != nil {
			return stallInterval, err
		}
		if found == 0 {
			if moved > 0 {
				s.Log.Info("every large file is now in the bucket", "moved", moved)
			}
			return 0, nil
		}
		moved += found
		sleep.For(ctx, time.Since(began))
	}
}

func (s *Sweeper) deleteObjects(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, collectInterval)
	defer cancel()
	return 0, s.Store.DeleteLooseObjects(ctx, objectGrace)
}
