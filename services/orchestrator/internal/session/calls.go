package session

import (
	"fmt"
	"slices"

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
	s.runner().takeReply(s, reply)
	s.Out.Spent = append(s.Out.Spent, reply.GetUsage())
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
	s.answer(s.unanswered()[0], result)
}

func (s *Session) answer(call *Call, result *harnessv1.ToolResult) {
	result.CallId, result.Tool = call.ID, call.Use.GetName()
	if result.GetExecutor() == s.Executor {
		result.Executor = ""
	}
	s.emitUnder(call.eventID, result)
	s.Keep(result.GetSnapshot())
	if result.GetEffect() == harnessv1.Effect_EFFECT_EXTERNAL && !result.GetOutcomeUnknown() {
		s.Out.AnsweredCalls = append(s.Out.AnsweredCalls, call.ID)
	}
}

// Held takes the news that the first call without a result needs a person's approval, perhaps of new packages.
func (s *Session) Held(why string, packages ...string) {
	s.recovered()
	s.hold(s.unanswered()[0], why, packages)
}

func (s *Session) hold(call *Call, why string, packages []string) {
	s.beginWait(&harnessv1.Wait{
		Kind: harnessv1.WaitKind_WAIT_KIND_APPROVAL, Message: why, Tool: call.Use.GetName(), Arguments: call.Use.GetArguments(), Packages: packages,
	})
}

// heldCall returns the call that a wait for approval is about.
func (s *Session) heldCall(wait *harnessv1.Wait) *Call {
	calls := s.unanswered()
	i := slices.IndexFunc(calls, func(call *Call) bool {
		return call.Use.GetName() == wait.GetTool() && call.Use.GetArguments() == wait.GetArguments()
	})
	return calls[max(i, 0)]
}

// whyNotRun says why none of a reply's calls may run, or returns "".
func whyNotRun(reply *harnessv1.ModelReply) string {
	switch reply.GetStopReason() {
	case harnessv1.StopReason_STOP_REASON_LENGTH:
		return "Not run: your reply was cut off by the output limit, so this call may be incomplete. Make it again, with less in one reply."
	case harnessv1.StopReason_STOP_REASON_REFUSAL:
		return "Not run: the reply that made this call was refused."
	case harnessv1.StopReason_STOP_REASON_MALFORMED_CALL:
		return "Not run: a call in this reply was malformed."
	}
	return ""
}

func rejectionText(decision *harnessv1.Decision) string {
	return fmt.Sprintf("Not run: %s rejected this call. %s", decision.GetBy(), decision.GetComment())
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
	call, notRun := calls[0], whyNotRun(s.open.reply)
	switch {
	case notRun != "":
		return s.refuse(notRun)
	case call.refusal != nil:
		s.Answered(&harnessv1.ToolResult{Output: rejectionText(call.refusal), IsError: true, Denied: true})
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
	reads := func(call *Call) bool {
		return !call.byAgent && s.Start.GetEffects()[call.Use.GetName()] == harnessv1.Effect_EFFECT_READ
	}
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
