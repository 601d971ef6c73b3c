package insight

import (
	"slices"
	"strings"
	"time"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Check is the harness's judgement of one handoff's result.
type Check struct {
	Handoff string    `json:"handoff"`
	Passed  bool      `json:"passed"`
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
	// Snapshot is the deliverable that was judged, and Seq names the event that has the details.
	Snapshot string `json:"snapshot"`
	Seq      int64  `json:"seq"`
	// Inherited is set on a fork's check that its parent ran.
	Inherited bool `json:"inherited,omitempty"`
}

// Wait is time in which a session, or the whole task, could not go on.
type Wait struct {
	Session string    `json:"session,omitempty"`
	Reason  string    `json:"reason"`
	Start   time.Time `json:"start"`
	// End is zero while the wait lasts.
	End time.Time `json:"end,omitzero"`
}

// Message is something that a person wrote to the task's agents.
type Message struct {
	Text string    `json:"text"`
	Time time.Time `json:"time"`
	// ReadBy is the first session that was given it.
	ReadBy string `json:"read_by,omitempty"`
}

func (t *Trace) addToPipeline(event *harnessv1.Event, at time.Time) {
	t.trees.add(event)
	switch payload := event.GetPayload().(type) {
	case *harnessv1.Event_TaskStart:
		t.Commands = Commands(payload.TaskStart.GetPlan())
	case *harnessv1.Event_HandoffReport:
		t.reported[payload.HandoffReport.GetHandoffId()] = at
	case *harnessv1.Event_HandoffMerge:
		t.reported[payload.HandoffMerge.GetHandoffId()] = at
	case *harnessv1.Event_HandoffVerify:
		t.addCheck(payload.HandoffVerify, at)
	case *harnessv1.Event_HandoffDone:
		if session := t.sessionOf(payload.HandoffDone.GetHandoffId()); session != nil && payload.HandoffDone.GetFailure() != nil {
			session.Outcome = Failed
		}
	case *harnessv1.Event_TaskSteer:
		if said := payload.TaskSteer; said.GetText() != "" && said.GetMode() != harnessv1.SteeringMode_STEERING_MODE_COMPACT {
			t.Messages = append(t.Messages, &Message{Text: said.GetText(), Time: at})
		}
	case *harnessv1.Event_TaskHalt:
		t.Stopping = lowerName(payload.TaskHalt.GetState().String(), "TASK_STATE_")
	case *harnessv1.Event_TaskResume, *harnessv1.Event_RevisionBegin:
		t.Stopping = ""
		t.endWaits(at, func(wait *Wait) bool { return wait.Session == "" })
	case *harnessv1.Event_TaskEnd:
		t.Stopping = ""
		t.endWaits(at, func(*Wait) bool { return true })
		t.beginWait("", lowerName(payload.TaskEnd.GetState().String(), "TASK_STATE_"), at)
	}
}

func (t *Trace) addCheck(verify *harnessv1.HandoffVerify, at time.Time) {
	handoff, verification := verify.GetHandoffId(), verify.GetVerification()
	check := &Check{
		Handoff: handoff, Passed: verification.GetPassed(), Start: at, End: at,
		Snapshot: verification.GetSnapshot(), Seq: t.Seq, Inherited: t.inheriting(),
	}
	if reported, ok := t.reported[handoff]; ok && !t.hasChildren(handoff) {
		check.Start = reported
	} else {
		for _, result := range verification.GetChecks() {
			check.Start = check.Start.Add(-result.GetDuration().AsDuration())
		}
	}
	if !check.Inherited && check.Start.Before(t.Start) {
		check.Start = t.Start
	}
	t.Checks = append(t.Checks, check)
	if check.Passed {
		return
	}
	author := t.sessionOf(handoff)
	if author == nil || !author.writes {
		author = t.lastWriter
	}
	t.setBack(author, "checks failed", "The checks failed on this work.\n"+whyRefused(verification))
}

func whyRefused(verification *harnessv1.Verification) string {
	reasons := slices.Clone(verification.GetViolations())
	for _, check := range verification.GetChecks() {
		if !check.GetPassed() {
			reasons = append(reasons, "$ "+check.GetCommand(), strings.TrimSpace(check.GetOutput()))
		}
	}
	if suite := verification.GetSuite(); suite != nil && !suite.GetPassed() {
		reasons = append(reasons, "$ "+suite.GetCommand(), strings.TrimSpace(suite.GetOutput()))
		reasons = slices.Concat(reasons, suite.GetNewlyFailing(), suite.GetRemoved(), suite.GetNewlySkipped())
	}
	return strings.Join(reasons, "\n")
}

func (t *Trace) endTurn(session *Session, end *harnessv1.SessionEnd) {
	session.Outcome = lowerName(end.GetOutcome().String(), "OUTCOME_")
	switch end.GetOutcome() {
	case harnessv1.Outcome_OUTCOME_REJECTED:
		t.setBack(t.lastWriter, "sent back", session.Name+" rejected this work.\n"+end.GetSummary())
		t.setBack(session, "rejected", "It rejected the work.\n"+end.GetSummary())
		t.trees.of(session.handoff).State = Rejected
	case harnessv1.Outcome_OUTCOME_DECLINED:
		t.setBack(session, session.Outcome, "It declined the work.\n"+end.GetSummary())
	case harnessv1.Outcome_OUTCOME_FAILED:
		if step := session.lastStep(); step != nil && !slices.Contains(step.Notes, end.GetFailure().GetMessage()) {
			t.setBack(session, session.Outcome, end.GetFailure().GetMessage())
		}
	}
}

// setBack marks the last step of a session, which may be nil, with why its work did not stand.
func (t *Trace) setBack(session *Session, outcome, why string) {
	if session == nil || session.lastStep() == nil {
		return
	}
	if session.Outcome != "" {
		session.Outcome = outcome
	}
	step := session.lastStep()
	step.Setbacks = append(step.Setbacks, strings.TrimSpace(why))
	t.noteChange(step)
}

// sessionOf finds the session that last took up a handoff.
func (t *Trace) sessionOf(handoff string) *Session {
	for _, session := range slices.Backward(t.Sessions) {
		if session.handoff == handoff && handoff != "" {
			return session
		}
	}
	return nil
}

func (t *Trace) hasChildren(id string) bool {
	return slices.ContainsFunc(t.task.GetHandoffs(), func(h *harnessv1.HandoffStatus) bool { return h.GetParent() == id })
}

func (t *Trace) beginWait(session, reason string, at time.Time) *Wait {
	wait := &Wait{Session: session, Reason: reason, Start: at}
	if !t.inheriting() {
		t.Waits = append(t.Waits, wait)
	}
	return wait
}

func (t *Trace) endWaits(at time.Time, which func(*Wait) bool) {
	for _, wait := range t.Waits {
		if wait.End.IsZero() && which(wait) {
			wait.End = at
		}
	}
}
