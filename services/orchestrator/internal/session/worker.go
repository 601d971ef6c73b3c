package session

import (
	"fmt"

	"github.com/piharness/pi-harness/internal/core/ending"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/meter"
)

func (p *step) asksForWorker() bool { return p != nil && p.action.GetAskModel() != nil }

// AwaitsWorker reports whether a session that has nothing to do expects its outside worker's next request.
func (s *Session) AwaitsWorker() bool {
	return s.claimed && s.Ended == nil && s.wait == nil && !s.Now.Before(s.trouble.retryAt)
}

// workerRunner serves an agent that runs elsewhere, through the public API. Each of its requests is one step.
type workerRunner struct{}

func (workerRunner) act(s *Session) Effect  { return s.runCalls() }
func (workerRunner) ownsConversation() bool { return true }

func (workerRunner) takeReply(s *Session, reply *harnessv1.ModelReply) {
	if refused(reply) || reply.GetStopReason() == harnessv1.StopReason_STOP_REASON_MALFORMED_CALL {
		// A worker runs whatever calls it is given.
		reply.Message.ToolUses = nil
	}
	s.emit(reply)
}

func (workerRunner) prepare(s *Session) Effect {
	switch {
	case s.open.asksForWorker():
		if spent := s.spent(meter.Tokens, meter.Cost, meter.Steps); spent != "" {
			return s.exhaust(spent)
		}
		return AskModel{}
	case s.open != nil:
		use := s.open.action.GetCallTool()
		s.emit(&harnessv1.ToolCall{CallId: s.CallID(0), Tool: use.GetName(), Arguments: use.GetArguments()})
		return nil
	case len(s.actions) > 0:
		s.emit(&harnessv1.StepBegin{Snapshot: s.Snapshot, ActionKey: s.actions[0].GetKey()})
		return nil
	case s.workerEnd != nil:
		return s.endForWorker(s.workerEnd)
	case !s.claimed:
		s.Out.Offer = new(s.Agent.GetName() + " " + s.Agent.GetRuntime())
		return s.beginWait(&harnessv1.Wait{
			Kind:    harnessv1.WaitKind_WAIT_KIND_WORKER,
			Message: fmt.Sprintf("no worker has claimed the handoff to %s (runtime %s)", s.Agent.GetName(), s.Agent.GetRuntime()),
		})
	}
	return Park{}
}

func (s *Session) endForWorker(end *harnessv1.WorkerEnd) Effect {
	if objection := s.workerObjection(end); objection != "" {
		return s.tell(fromHarness, objection)
	}
	if end.GetOutcome() == harnessv1.Outcome_OUTCOME_DONE {
		if effect, busy := s.guardInvariants(true); busy {
			return effect
		}
	}
	return s.end(s.asSessionEnd(end))
}

func (s *Session) workerObjection(end *harnessv1.WorkerEnd) string {
	switch outcome, reviews := end.GetOutcome(), s.Agent.GetReviews(); {
	case outcome == harnessv1.Outcome_OUTCOME_DECLINED:
		return ""
	case outcome == harnessv1.Outcome_OUTCOME_DELEGATED && len(end.GetHandoffs()) > 0:
		for _, handoff := range end.GetHandoffs() {
			if err := ending.CheckHandoff(handoff, s.Assignment.GetDelegates()); err != nil {
				return err.Error()
			}
		}
		return ""
	case reviews && (outcome == harnessv1.Outcome_OUTCOME_APPROVED || outcome == harnessv1.Outcome_OUTCOME_REJECTED):
		return ""
	case reviews:
		return "A reviewer ends with APPROVED, REJECTED or DECLINED."
	case outcome == harnessv1.Outcome_OUTCOME_DONE:
		return s.answerObjection(end.GetSummary())
	}
	return "This agent ends with DONE, DECLINED, or DELEGATED with handoffs."
}
