// Package agent drives one session: it does what the session's state machine asks for and commits what it decides.
//
// A reply's commit overlaps its tool calls and the next model request. It is awaited before the request after that. An
// external call starts once it is committed, together with the call's claim.
package agent

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/model"
	"github.com/piharness/pi-harness/internal/platform/crashpoint"
	"github.com/piharness/pi-harness/internal/platform/journal"
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/alert"
	"github.com/piharness/pi-harness/services/orchestrator/internal/lease"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/replica"
	"github.com/piharness/pi-harness/services/orchestrator/internal/session"
)

var (
	errUrgentMail = errors.New("urgent mail arrived")
	errOutOfTime  = errors.New("the working time ran out")
	errHandOver   = errors.New("the orchestrator is stopping")
)

type driver struct {
	*replica.Replica
	lease   *lease.Lease
	session *session.Session

	// conversation holds the first `followed` messages of that edition of the history.
	conversation      *model.Conversation
	edition, followed int
	// span is the id of the turn's span, if the task is traced.
	span      string
	dispatch  int32
	stepBegan time.Time
	// process is the session's ACP agent, while one is running.
	process *process
}

// Drive works on a session until it parks or the lease is lost.
func Drive(r *replica.Replica, held *lease.Lease) error {
	d := &driver{Replica: r, lease: held, session: session.New(held.Stream.GetTaskId(), held.Stream.GetName(), held.GetEpoch())}
	_, held.MeterTenant = r.Harness.Tenants[held.GetTenant()]
	for event, err := range held.Events() {
		if err != nil {
			return fmt.Errorf("read the session: %w", err)
		}
		d.session.Apply(event)
	}
	if held.GetTakeover() {
		if d.session.Assignment == nil || d.session.Ended != nil {
			// The last owner died before the turn's first commit. Only an open turn can record that.
			for _, mail := range held.Mail() {
				d.now().Receive(mail)
			}
		}
		d.countLostRequest()
		d.now().TakenOver(rand.Float64())
		d.write()
	}
	if held.GetCrashes() > 1 {
		// The session may itself be the cause, so the takeover is counted before it goes on.
		if _, err := held.Commit(); err != nil {
			return err
		}
	}
	defer d.stopAgent()
	return d.loop()
}

func (d *driver) loop() error {
	for {
		for _, mail := range d.lease.Mail() {
			d.now().Receive(mail)
		}
		effect := d.now().Next()
		d.write()
		if park, parks := effect.(session.Park); parks {
			if d.awaitWorker() || d.awaitRetry(park.Until) {
				continue
			}
			return d.park(park)
		}
		if d.Draining.Err() != nil {
			d.stopAgent()
			d.write()
			return d.lease.HandOver()
		}
		if err := d.attempt(effect); err != nil {
			return err
		}
	}
}

func (d *driver) now() *session.Session { return d.session.At(time.Now()) }

func (d *driver) write() {
	if dispatch := d.session.Assignment.GetDispatch(); dispatch != d.dispatch {
		d.dispatch, d.span = dispatch, d.TurnSpan(d.lease, d.lease.Stream.GetName(), dispatch)
		d.lease.TraceAs(d.span)
	}
	out := d.session.Take()
	d.observe(out.Events)
	alert.Raise(d.Harness.Observability.ExportOnAlert, &out, d.session.Stream, d.session.Step)
	d.lease.Write(out, nil)
}

func (d *driver) park(park session.Park) error {
	d.stopAgent()
	d.write()
	crashpoint.Reach("session.before_park")
	if err := d.lease.Park(park.Until); err != nil {
		return err
	}
	crashpoint.Reach("session.after_park")
	if d.session.Ended != nil && d.session.Executor != "" {
		d.Fleet.Tidy(d.lease.Context(), d.place(), d.caller())
	}
	return nil
}

// attempt runs an effect and feeds its outcome to the session. An error means that the lease is no longer held.
func (d *driver) attempt(effect session.Effect) error {
	ctx, stop := d.interruptible(effect)
	err := d.perform(ctx, effect)
	cause := context.Cause(ctx)
	stop()
	if d.process != nil && d.process.awaitsRetry {
		d.process.awaitsRetry = false
	} else if err != nil {
		d.stopAgent()
	}
	switch {
	case d.lease.Context().Err() != nil:
		return context.Cause(d.lease.Context())
	case err == nil, errors.Is(err, errTurnEnded):
	case status.Code(err) == codes.Aborted:
		return journal.ErrLeaseLost
	case errors.Is(cause, errOutOfTime):
		d.now().OutOfTime()
	case cause != nil:
	default:
		d.fail(effect, failure.Of(err))
	}
	return nil
}

func (d *driver) fail(effect session.Effect, err *failure.Error) {
	stop, stopping := effect.(session.Stop)
	switch {
	case stopping:
		// A stop has to end, even with no executor to ask.
		d.now().Stopped(d.unconfirmed(stop.Call))
	case err.Reason == failure.Refused:
		d.now().Abandon(machine.Fatal(err.Reason, err.Message))
	default:
		d.now().Failed(err, rand.Float64())
	}
}

// interruptible returns the context of an effect.
func (d *driver) interruptible(effect session.Effect) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(d.lease.Context())
	// Another orchestrator can join a tool call, but a reply that is dropped has to be paid for again.
	handOver := d.Draining
	switch effect.(type) {
	case session.AskModel, session.Summarise:
		handOver = d.Stopping
	}
	unwatch := context.AfterFunc(handOver, func() { cancel(errHandOver) })
	_, stopping := effect.(session.Stop)
	d.lease.Watch(func(mail *mailv1.Mail) {
		if !stopping && session.Urgent(mail) {
			cancel(errUrgentMail)
		}
	})
	var timer *time.Timer
	if left, limited := d.session.TimeLeft(); limited && !stopping {
		timer = time.AfterFunc(left, func() { cancel(errOutOfTime) })
	}
	return ctx, func() {
		unwatch()
		if timer != nil {
			timer.Stop()
		}
		cancel(nil)
	}
}

func (d *driver) perform(ctx context.Context, effect session.Effect) (err error) {
	defer replica.Recover(d.Log, &err)
	switch e := effect.(type) {
	case session.AskModel:
		return d.askModel(ctx)
	case session.RunCalls:
		return d.runCalls(ctx, e.Calls)
	case session.Open:
		return d.open(ctx)
	}
	d.lease.Flush()
	switch e := effect.(type) {
	case session.Summarise:
		return d.summarise(ctx, e.Compaction)
	case session.SwitchModel:
		settings, err := d.Models.Settings(e.Name)
		d.now().Switched(settings, failure.Of(err))
		return nil
	case session.FetchContext:
		return d.fetchContext(ctx, e.Ref)
	case session.MergeEdits:
		return d.mergeEdits(ctx, e.Edits)
	case session.AwaitAgent:
		return d.awaitAgent(ctx)
	case session.Stop:
		d.stopAgent()
		return d.stop(ctx, e.Call)
	case session.CheckInvariants:
		return d.checkInvariants(ctx, e.Commands)
	}
	return fmt.Errorf("no way to perform %T", effect)
}

func (d *driver) observe(events []*harnessv1.Event) {
	for _, event := range events {
		d.Observe(d.lease, event)
		if event.GetStepEnd() != nil && !d.stepBegan.IsZero() {
			replica.ObserveStep(time.Since(d.stepBegan))
			d.stepBegan = time.Time{}
		}
		if restore := event.GetCheckpointRestore(); restore != nil {
			d.traceTakeover(restore)
		}
	}
}
