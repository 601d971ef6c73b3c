package session

import (
	"fmt"

	"github.com/piharness/pi-harness/internal/core/failure"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/meter"
)

// mostReadsAtOnce keeps one reply from flooding an executor.
const mostReadsAtOnce = 16

// Opened takes what a new session is told.
func (s *Session) Opened(start *harnessv1.SessionStart) {
	s.recovered()
	s.emit(start)
}

// Replied takes the model's reply, and gives each call in it an id.
func (s *Session) Replied(reply *harnessv1.ModelReply) {
	s.recovered()
	if refused(reply) && s.canFallBack() {
		// The fallback model gets the same request, without the refusal in it.
		s.Incomplete(reply.GetUsage(), "")
		s.emit(&harnessv1.ErrorRaised{Failure: machine.Logic(failure.ModelRefused, refusalText(reply)), Attempt: s.trouble.attempts + 1})
		s.handle(actionFallBack)
		return
	}
	if s.Outside() && (refused(reply) || reply.GetStopReason() == harnessv1.StopReason_STOP_REASON_MALFORMED_CALL) {
		// A worker runs whatever calls it is given.
		reply.Message.ToolUses = nil
	}
	s.emit(reply)
	s.Out.Spent = append(s.Out.Spent, reply.GetUsage())
	if s.Outside() {
		return
	}
	for position, use := range reply.GetMessage().GetToolUses() {
		s.emit(&harnessv1.ToolCall{CallId: s.CallID(position), Tool: use.GetName(), Position: int32(position)})
	}
}

// Incomplete takes the cost of a request that gave no reply to act on, and any of its text that is to be kept.
func (s *Session) Incomplete(usage *harnessv1.Usage, text string) {
	usage.Steps = 0
	s.emit(&harnessv1.ModelIncomplete{Usage: usage, Text: text})
	s.Out.Spent = append(s.Out.Spent, usage)
}

// Answered takes the result of the first call that has none.
func (s *Session) Answered(result *harnessv1.ToolResult) {
	s.recovered()
	call := s.unanswered()[0]
	result.CallId, result.Tool = call.ID, call.Use.GetName()
	if result.GetExecutor() == s.Executor {
		result.Executor = ""
	}
	s.emitUnder(call.eventID, result)
	s.Keep(result.GetSnapshot())
}

// Held takes the news that the first call without a result needs a person's approval, perhaps of new packages.
func (s *Session) Held(why string, packages ...string) {
	s.recovered()
	use := s.unanswered()[0].Use
	s.beginWait(&harnessv1.Wait{
		Kind: harnessv1.WaitKind_WAIT_KIND_APPROVAL, Message: why, Tool: use.GetName(), Arguments: use.GetArguments(), Packages: packages,
	})
}

func (s *Session) refuse(text string) Effect {
	s.Answered(&harnessv1.ToolResult{Output: text, IsError: true})
	return nil
}

// runCalls answers the open step's calls in order, and then finishes the step.
func (s *Session) runCalls() Effect {
	calls := s.unanswered()
	if len(calls) == 0 {
		return s.finishStep()
	}
	call := calls[0]
	switch {
	case s.open.reply.GetStopReason() == harnessv1.StopReason_STOP_REASON_LENGTH:
		return s.refuse("Not run: your reply was cut off by the output limit, so this call may be incomplete. Make it again, with less in one reply.")
	case refused(s.open.reply):
		return s.refuse("Not run: the reply that made this call was refused.")
	case s.open.reply.GetStopReason() == harnessv1.StopReason_STOP_REASON_MALFORMED_CALL:
		return s.refuse("Not run: a call in this reply was malformed.")
	case call.refusal != nil:
		text := fmt.Sprintf("Not run: %s rejected this call. %s", call.refusal.GetBy(), call.refusal.GetComment())
		s.Answered(&harnessv1.ToolResult{Output: text, IsError: true, Denied: true})
		return nil
	case s.ownTool(call.Use.GetName()):
		return s.runOwnTool(call)
	}
	if spent := s.spent(meter.Calls(call.Use.GetName())); spent != "" {
		return s.exhaust(spent)
	}
	return RunCalls{Calls: calls[:s.overlapping(calls)]}
}

// overlapping counts the leading calls that may run at once: one, or neighbouring reads within the allowance.
func (s *Session) overlapping(calls []*Call) int {
	reads := func(call *Call) bool { return s.Start.GetEffects()[call.Use.GetName()] == harnessv1.Effect_EFFECT_READ }
	if len(calls) == 1 || !reads(calls[0]) {
		return 1
	}
	allowance := meter.Ceilings(s.Assignment.GetAllowance())
	for n, call := range calls {
		name := meter.Calls(call.Use.GetName())
		ceiling, limited := allowance.Get(name)
		if n > 0 && (n == mostReadsAtOnce || !reads(call) || limited && meter.Read(s.usage, name)+float64(n) >= ceiling) {
			return n
		}
	}
	return len(calls)
}
