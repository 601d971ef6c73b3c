// Package router drives one task's pipeline: it runs the merges and verifications that the state machine asks for,
// side by side, and commits what the machine decides.
package router

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/platform/crashpoint"
	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/services/orchestrator/internal/alert"
	"github.com/piharness/pi-harness/services/orchestrator/internal/lease"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/pipeline"
	"github.com/piharness/pi-harness/services/orchestrator/internal/replica"
)

const (
	// maxCrashes is high, since a pipeline holds its lease through long checks and so is present at many crashes that
	// other tasks cause.
	maxCrashes = 16
)

type driver struct {
	*replica.Replica
	lease    *lease.Lease
	pipeline *pipeline.Pipeline

	running  map[string]context.CancelFunc
	outcomes chan outcome
	effects  sync.WaitGroup
	// postponed holds the effects that failed with a transient error, with when to try each again.
	postponed map[string]time.Time
	backoff   backoff
}

// outcome is the end of an effect: either what to tell the machine, or an error.
type outcome struct {
	key   string
	ctx   context.Context
	input func(*pipeline.Pipeline)
	err   error
}

// Drive works on a pipeline until it parks or the lease is lost.
func Drive(r *replica.Replica, held *lease.Lease) error {
	d := &driver{
		Replica: r, lease: held, pipeline: pipeline.New(held.Stream.GetTaskId()),
		running: map[string]context.CancelFunc{}, outcomes: make(chan outcome), postponed: map[string]time.Time{},
	}
	defer d.stopEffects()
	for event, err := range held.Events() {
		if err != nil {
			return fmt.Errorf("read the pipeline: %w", err)
		}
		d.pipeline.Apply(event)
		d.backoff.observe(event)
	}
	held.TraceAs(d.span())
	if held.GetCrashes() >= maxCrashes {
		d.now().Fail(machine.CrashLoop("orchestrator", int(held.GetCrashes())))
	}
	return d.loop()
}

func (d *driver) now() *pipeline.Pipeline { return d.pipeline.At(time.Now()) }

func (d *driver) loop() error {
	for {
		effects, wake := d.decide()
		if err := d.stopUnwanted(effects); err != nil {
			return err
		}
		d.write()
		if d.Draining.Err() != nil {
			return d.lease.HandOver()
		}
		if err := d.startWanted(effects); err != nil {
			return err
		}
		wake = d.nextRetry(effects, wake)
		if len(d.running) == 0 {
			return d.park(wake)
		}
		d.lease.FlushSoon()
		if err := d.await(wake); err != nil {
			return err
		}
	}
}

func (d *driver) decide() ([]pipeline.Effect, time.Time) {
	for _, mail := range d.lease.Mail() {
		// Each piece of mail is handled in full before the next. A fork's instruction, for example, depends on the resume
		// before it.
		d.now().Receive(mail)
		d.now().Next()
	}
	effects, wake := d.now().Next()
	if len(effects) == 0 && d.pipeline.Ended == nil {
		d.now().Starved("")
	}
	return effects, wake
}

func (d *driver) write() {
	out := d.pipeline.Take()
	for _, event := range out.Events {
		d.Observe(d.lease, event)
		d.backoff.observe(event)
	}
	alert.Raise(d.Harness.Observability.ExportOnAlert, &out, "", 0)
	alert.Notify(d.Harness.Notify, d.lease.GetTenant(), &out)
	if len(out.Events) == 0 {
		d.lease.Write(out, nil)
	} else {
		d.lease.Write(out, d.pipeline.Summary())
	}
}

// stopUnwanted stops the effects that are no longer pending. When that is all of them, as after a cancel, it returns
// once their processes are gone.
func (d *driver) stopUnwanted(effects []pipeline.Effect) error {
	stopped := false
	for key, cancel := range d.running {
		if !slices.ContainsFunc(effects, func(effect pipeline.Effect) bool { return effect.Key() == key }) {
			cancel()
			delete(d.running, key)
			stopped = true
		}
	}
	if !stopped || len(d.running) > 0 {
		return nil
	}
	return d.Fleet.Release(d.lease.Context(), d.pipeline.Spec.GetPool(), replica.Caller(d.lease, d.pipeline.Spec, "", ""))
}

func (d *driver) startWanted(effects []pipeline.Effect) error {
	for _, effect := range effects {
		if d.running[effect.Key()] != nil || time.Now().Before(d.postponed[effect.Key()]) {
			continue
		}
		if _, leaves := effect.(pipeline.Push); leaves {
			if _, err := d.lease.Commit(); err != nil {
				return err
			}
		}
		d.start(effect)
	}
	return nil
}

// nextRetry brings a wake time forward to when the first postponed effect is due.
func (d *driver) nextRetry(effects []pipeline.Effect, wake time.Time) time.Time {
	for _, effect := range effects {
		if due := d.postponed[effect.Key()]; d.running[effect.Key()] == nil && (wake.IsZero() || due.Before(wake)) {
			wake = due
		}
	}
	return wake
}

func (d *driver) start(effect pipeline.Effect) {
	ctx, cancel := context.WithCancel(d.lease.Context())
	d.running[effect.Key()] = cancel
	perform := d.prepare(effect)
	d.effects.Go(func() {
		result := outcome{key: effect.Key(), ctx: ctx}
		func() {
			defer replica.Recover(d.Log, &result.err)
			result.input, result.err = perform(ctx)
		}()
		select {
		case d.outcomes <- result:
		case <-ctx.Done():
		}
	})
}

func (d *driver) await(wake time.Time) error {
	var timer <-chan time.Time
	if !wake.IsZero() {
		timer = time.After(time.Until(wake))
	}
	select {
	case result := <-d.outcomes:
		return d.take(result)
	case <-d.lease.Context().Done():
		return context.Cause(d.lease.Context())
	case <-d.lease.Arrived():
	case <-d.Draining.Done():
	case <-timer:
	}
	return nil
}

func (d *driver) take(result outcome) error {
	if result.ctx.Err() != nil {
		return nil
	}
	d.running[result.key]()
	delete(d.running, result.key)
	crashpoint.Reach("pipeline.after_effect")
	switch err := failure.Of(result.err); {
	case err == nil:
		d.now().Starved("")
		result.input(d.now())
	case status.Code(result.err) == codes.Aborted:
		return journal.ErrLeaseLost
	case err.Reason == machine.ExecutorLost:
		d.postponed[result.key] = time.Now().Add(d.now().LostExecutor(err.Proto(), rand.Float64()))
	case err.Class == failure.Transient:
		d.postponed[result.key] = d.backoff.next(err, time.Now(), rand.Float64())
		d.now().Starved(err.Message)
	default:
		d.now().Fail(machine.Fatal(err.Reason, err.Message))
	}
	return nil
}

func (d *driver) stopEffects() {
	for _, cancel := range d.running {
		cancel()
	}
	d.effects.Wait()
}

func (d *driver) park(wake time.Time) error {
	d.stopEffects()
	crashpoint.Reach("pipeline.before_park")
	if d.pipeline.Finished() && d.Tracing.Enabled() {
		// The lease is kept until the task's spans are out, so that a crash before then makes the next owner send them.
		if _, err := d.lease.Commit(); err != nil {
			return err
		}
		d.exportSpans()
		d.lease.TraceAs("")
	}
	if err := d.lease.Park(wake); err != nil {
		return err
	}
	crashpoint.Reach("pipeline.after_park")
	return nil
}
