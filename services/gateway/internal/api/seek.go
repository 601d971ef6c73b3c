package api

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/piharness/pi-harness/internal/platform/journal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	// seekSpan is the number of events that cost about as much to read as one more trip to the journal.
	seekSpan = 128
	// probeEvents is enough to get past the events between two steps, which have no number.
	probeEvents = 8
)

// extent is where a session's steps lie, as far as the pipeline's events tell.
type extent struct {
	firstStep, lastStep int32
	firstSeq, lastSeq   int64
	// dispatch is that of the newest assignment. Until the session has answered it, lastStep means nothing.
	dispatch int32
	answered bool
}

// stepEvents yields the events of the steps with that number: one session's, or those of every session if it is empty.
// It reads the pipeline's events and a few pages more, however long the sessions are.
func (t *tasks) stepEvents(ctx context.Context, task *harnessv1.Task, number int32, session string) iter.Seq2[*harnessv1.Event, error] {
	return func(yield func(*harnessv1.Event, error) bool) {
		extents, err := t.extents(ctx, task)
		if err != nil {
			yield(nil, err)
			return
		}
		for _, name := range slices.Sorted(maps.Keys(extents)) {
			e := extents[name]
			if session != "" && name != session || number < e.firstStep || e.answered && number > e.lastStep {
				continue
			}
			events, err := t.readStep(ctx, task.GetId(), name, number, e)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, event := range events {
				if !yield(event, nil) {
					return
				}
			}
		}
	}
}

func (t *tasks) extents(ctx context.Context, task *harnessv1.Task) (map[string]extent, error) {
	extents := map[string]extent{}
	for event, err := range t.Store.Events(ctx, tenant(ctx), task.GetId(), journal.Pipeline, 0) {
		if err != nil {
			return nil, aboutTask(task.GetId(), err)
		}
		if asked := event.GetHandoffRequest(); asked != nil {
			e, known := extents[asked.GetSession()]
			if !known {
				e.firstStep, e.firstSeq = asked.GetFirstStep(), event.GetSeq()
			}
			e.dispatch, e.answered, e.lastSeq = asked.GetDispatch(), false, task.GetLastSeq()
			extents[asked.GetSession()] = e
		}
		report := event.GetHandoffReport()
		if e, known := extents[report.GetSession()]; known && report.GetEnd().GetDispatch() == e.dispatch {
			// The report of a session that was stuck when it was halted does not count its latest steps.
			e.answered = report.GetEnd().GetOutcome() != harnessv1.Outcome_OUTCOME_HALTED
			e.lastStep, e.lastSeq = report.GetEnd().GetLastStep(), event.GetSeq()
			extents[report.GetSession()] = e
		}
	}
	return extents, nil
}

// readStep finds a step by bisection, since a session's step numbers only rise.
func (t *tasks) readStep(ctx context.Context, id, session string, number int32, e extent) (events []*harnessv1.Event, err error) {
	before, limit := e.firstSeq, e.lastSeq
	for limit-before > seekSpan {
		middle := (before + limit) / 2
		probe, err := t.read(id, session, middle).next(ctx, probeEvents)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(probe.events, func(event *harnessv1.Event) bool { return event.GetStep() > 0 })
		if i >= 0 && probe.events[i].GetStep() < number {
			before = probe.events[i].GetSeq()
		} else {
			limit = middle
		}
	}
	for rest := t.read(id, session, before); ; {
		page, err := rest.next(ctx, seekSpan)
		if err != nil {
			return nil, err
		}
		for _, event := range page.events {
			if event.GetStep() > number {
				return events, nil
			}
			if event.GetStep() == number {
				events = append(events, event)
			}
		}
		if !page.more {
			return events, nil
		}
	}
}

// lastFinishedStep returns the highest number that a finished step has, or 0.
func (t *tasks) lastFinishedStep(ctx context.Context, task *harnessv1.Task) (last int32, err error) {
	extents, err := t.extents(ctx, task)
	if err != nil {
		return 0, err
	}
	for session, e := range extents {
		var own int32
		for after := range lookBack(e.firstSeq, e.lastSeq) {
			for event, err := range t.Store.Events(ctx, tenant(ctx), task.GetId(), session, after) {
				if err != nil {
					return 0, aboutTask(task.GetId(), err)
				}
				if event.GetStepEnd() != nil {
					own = event.GetStep()
				}
			}
			if own > 0 {
				break
			}
		}
		last = max(last, own)
	}
	return last, nil
}

// lookBack yields seqs that lie ever further before last, and ends with first. To read on from each of them costs
// about a quarter more, at most, than to read on from first.
func lookBack(first, last int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for span := int64(seekSpan); span <= (last-first)/4; span *= 8 {
			if !yield(last - span) {
				return
			}
		}
		yield(first)
	}
}
