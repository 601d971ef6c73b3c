package session

import (
	"strconv"

	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/meter"
)

// steering holds what people have said and the session has not yet acted on.
type steering struct {
	seen       int32
	now, later []*harnessv1.Steering
	compact    *harnessv1.Steering
	model      string
	interrupt  bool
	// stopped is set from an interrupt until the next message.
	stopped bool
	finish  bool
	edits   editQueue
}

func (q *steering) add(said *harnessv1.Steering) {
	q.seen++
	q.edits.add(said.GetEdits())
	if said.GetModel() != "" {
		q.model = said.GetModel()
	}
	switch said.GetMode() {
	case harnessv1.SteeringMode_STEERING_MODE_COMPACT:
		q.compact = said
		return
	case harnessv1.SteeringMode_STEERING_MODE_INTERRUPT:
		q.interrupt = true
	case harnessv1.SteeringMode_STEERING_MODE_FINISH:
		q.finish = true
	}
	switch {
	case said.GetText() == "" && len(said.GetImages()) == 0:
	case said.GetMode() == harnessv1.SteeringMode_STEERING_MODE_FOLLOW_UP:
		q.later = append(q.later, said)
	default:
		q.now = append(q.now, said)
	}
}

// Urgent reports whether mail must stop the effect that is under way.
func Urgent(mail *mailv1.Mail) bool {
	return mail.GetHaltSession().GetAbort() || mail.GetSteer().GetMode() == harnessv1.SteeringMode_STEERING_MODE_INTERRUPT
}

// Receive takes one letter from the inbox.
func (s *Session) Receive(mail *mailv1.Mail) {
	switch body := mail.GetBody().(type) {
	case *mailv1.Mail_Assign:
		s.accept(body.Assign)
	case *mailv1.Mail_HaltSession:
		if s.Assignment != nil && s.Ended == nil {
			s.emit(body.HaltSession)
		}
	case *mailv1.Mail_Notice:
		if s.Assignment != nil && s.Ended == nil && !s.Outside() {
			s.emit(body.Notice)
		}
	case *mailv1.Mail_Steer:
		s.steer(body.Steer)
	case *mailv1.Mail_Decide:
		if s.wait.GetKind() == harnessv1.WaitKind_WAIT_KIND_APPROVAL && s.wait.GetId() == body.Decide.GetWaitId() {
			s.endWait(body.Decide)
		}
	case *mailv1.Mail_WorkerClaim:
		if s.wait.GetKind() == harnessv1.WaitKind_WAIT_KIND_WORKER {
			s.endWait(&harnessv1.Decision{WaitId: s.wait.GetId(), Approved: true, By: body.WorkerClaim})
		}
	case *mailv1.Mail_WorkerAction:
		if s.Outside() {
			s.emit(body.WorkerAction)
		}
	}
}

func (s *Session) accept(assign *mailv1.Assign) {
	// The pipeline forgets a session's waits when it assigns it, so one that still holds begins anew.
	s.endWait(nil)
	accept := &harnessv1.HandoffAccept{Assignment: assign.GetAssignment()}
	if s.Agent == nil {
		accept.Agent, accept.Workplace = assign.GetAgent(), assign.GetWorkplace()
	} else {
		accept.Workplace = s.newsIn(assign.GetWorkplace())
	}
	s.emitUnder(assign.GetParentEvent(), accept)
}

func (s *Session) steer(said *harnessv1.Steering) {
	if said.GetMode() == harnessv1.SteeringMode_STEERING_MODE_INTERRUPT && (s.open == nil || s.Outside()) {
		// Between steps there is nothing to stop, so it is an ordinary message.
		said.Mode = harnessv1.SteeringMode_STEERING_MODE_UNSPECIFIED
	}
	s.emit(said)
	if s.wait.GetKind() == harnessv1.WaitKind_WAIT_KIND_INPUT {
		s.endWait(nil)
	}
}

// OutOfTime takes the news that the working time ran out in the middle of an effect.
func (s *Session) OutOfTime() {
	s.emit(&harnessv1.SessionHalt{Abort: true, OutOfTime: true})
}

func (s *Session) stop() Effect {
	if !s.halt.GetAbort() && !s.steering.interrupt {
		return s.end(&harnessv1.SessionEnd{Outcome: harnessv1.Outcome_OUTCOME_HALTED})
	}
	if calls := s.unanswered(); len(calls) > 0 && !calls[0].byAgent && !s.ownTool(calls[0].Use.GetName()) {
		return Stop{Call: calls[0]}
	}
	return Stop{}
}

// Stopped takes the news that the session's processes are gone, with the running call's result if it has one.
// After a halt, calls without a result stay open and run when the session is resumed.
func (s *Session) Stopped(result *harnessv1.ToolResult) {
	s.endWait(nil)
	if result != nil {
		s.Answered(result)
	}
	if s.steering.interrupt {
		for range s.unanswered() {
			s.Answered(&harnessv1.ToolResult{Output: "The user interrupted this call. It changed no files.", IsError: true, Interrupted: true})
		}
		s.finishStep()
	}
	switch {
	case s.halt.GetOutOfTime():
		s.exhaust(meter.Seconds)
	case s.halt != nil:
		s.end(&harnessv1.SessionEnd{Outcome: harnessv1.Outcome_OUTCOME_HALTED})
	}
}

func (s *Session) awaitInput() Effect {
	if len(s.steering.later) > 0 {
		return s.deliver(fromFollowUp, s.steering.later[0])
	}
	return s.beginWait(&harnessv1.Wait{Kind: harnessv1.WaitKind_WAIT_KIND_INPUT, Message: "waiting for your next message"})
}

func (s *Session) askPerson() Effect {
	if s.decision == nil {
		return s.beginWait(&harnessv1.Wait{Kind: harnessv1.WaitKind_WAIT_KIND_APPROVAL, Message: s.Assignment.GetBrief()})
	}
	outcome := harnessv1.Outcome_OUTCOME_REJECTED
	if s.decision.GetApproved() {
		outcome = harnessv1.Outcome_OUTCOME_APPROVED
	}
	return s.end(&harnessv1.SessionEnd{Outcome: outcome, Summary: s.decision.GetComment()})
}

func (s *Session) beginWait(wait *harnessv1.Wait) Effect {
	wait.Id, wait.Session = s.Stream+"."+strconv.Itoa(s.waits+1), s.Stream
	s.emit(wait)
	s.reportWaits(wait)
	return nil
}

func (s *Session) endWait(decision *harnessv1.Decision) {
	if s.wait != nil {
		s.emit(&harnessv1.WaitEnd{WaitId: s.wait.GetId(), Decision: decision})
		s.reportWaits()
	}
}

func (s *Session) reportWaits(waits ...*harnessv1.Wait) {
	s.Send(machine.Pipeline, "", &mailv1.Mail{Body: &mailv1.Mail_Waits{Waits: &harnessv1.TaskWaits{Session: s.Stream, Waits: waits}}})
}
