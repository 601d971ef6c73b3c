package session

import (
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/tools/tool"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/meter"
)

// Apply folds one event into the state. It decides nothing.
func (s *Session) Apply(event *harnessv1.Event) {
	id := s.Count()
	s.History.Apply(event)
	switch p := event.GetPayload().(type) {
	case *harnessv1.Event_HandoffAccept:
		s.applyAccept(id, p.HandoffAccept)
	case *harnessv1.Event_SessionStart:
		s.Start, s.Model = p.SessionStart, p.SessionStart.GetModel()
		s.trouble = trouble{}
	case *harnessv1.Event_SessionEnd:
		s.Ended, s.halt = p.SessionEnd, nil
	case *harnessv1.Event_SessionHalt:
		s.halt = p.SessionHalt
		if p.SessionHalt.GetOutOfTime() {
			s.seconds = max(s.seconds, s.Assignment.GetAllowance()[meter.Seconds])
		}
	case *harnessv1.Event_MessageUser:
		s.applyMessage(p.MessageUser)
	case *harnessv1.Event_StepBegin:
		s.applyStepBegin(id, p.StepBegin)
	case *harnessv1.Event_ModelReply:
		s.applyReply(p.ModelReply)
	case *harnessv1.Event_ModelIncomplete:
		s.applyIncomplete(p.ModelIncomplete)
	case *harnessv1.Event_ModelSide:
		meter.Add(s.usage, p.ModelSide.GetReply().GetUsage())
	case *harnessv1.Event_ToolCall:
		s.applyCall(id, p.ToolCall)
	case *harnessv1.Event_ToolResult:
		s.applyResult(p.ToolResult)
	case *harnessv1.Event_CheckpointSave:
		s.open.saved, s.open.agentState = true, p.CheckpointSave.GetAgent()
		if s.open.agentState != nil {
			s.Snapshot = p.CheckpointSave.GetSnapshot()
		}
	case *harnessv1.Event_StepEnd:
		s.applyStepEnd()
	case *harnessv1.Event_CheckpointRestore:
		if p.CheckpointRestore.GetReason() == reasonTakeover {
			s.trouble.takeovers++
		}
	case *harnessv1.Event_ErrorRaised:
		s.trouble.last, s.trouble.attempts = p.ErrorRaised.GetFailure(), p.ErrorRaised.GetAttempt()
		s.retries++
		if s.trouble.last.GetReason() == machine.ExecutorLost {
			s.trouble.losses++
		}
	case *harnessv1.Event_ErrorHandled:
		s.applyRemedy(p.ErrorHandled)
	case *harnessv1.Event_EditsMerge:
		s.applyEditsMerge(p.EditsMerge)
	case *harnessv1.Event_ModelChange:
		s.Model, s.steering.model = p.ModelChange.GetModel(), ""
		s.resumption.edition++
		s.trouble.attempts, s.trouble.brokenReplies, s.trouble.fallBack = 0, 0, false
	case *harnessv1.Event_ContextCompact:
		meter.Add(s.usage, p.ContextCompact.GetUsage())
		s.steering.compact, s.trouble.compact = nil, false
		s.trouble.compactions++
	case *harnessv1.Event_SteeringQueued:
		s.steering.add(p.SteeringQueued)
	case *harnessv1.Event_NoticeQueued:
		s.notices = append(s.notices, p.NoticeQueued.GetText())
	case *harnessv1.Event_WaitBegin:
		s.wait = p.WaitBegin
		s.waits++
	case *harnessv1.Event_WaitEnd:
		s.applyWaitEnd(p.WaitEnd)
	case *harnessv1.Event_InvariantCheck:
		s.invariant.record(p.InvariantCheck, s.Snapshot)
		s.changedSteps = 0
	case *harnessv1.Event_WorkerAction:
		if end := p.WorkerAction.GetEnd(); end != nil {
			s.workerEnd = end
		} else {
			s.actions = append(s.actions, p.WorkerAction)
		}
	}
}

func (s *Session) applyAccept(id string, accept *harnessv1.HandoffAccept) {
	next := accept.GetAssignment()
	if s.Agent == nil {
		s.Agent, s.Workplace = accept.GetAgent(), accept.GetWorkplace()
	}
	s.applyNews(accept.GetWorkplace())
	if next.GetTurn() != s.Assignment.GetTurn() {
		s.turn = turn{}
		s.Step = max(s.Step, next.GetFirstStep()-1)
		if next.Snapshot != nil {
			s.Snapshot = next.GetSnapshot()
		}
		if s.open != nil && next.Snapshot != nil {
			s.open.snapshot = s.Snapshot
		}
	}
	if s.Ended.GetOutcome() == harnessv1.Outcome_OUTCOME_FAILED {
		// Someone chose to go on, so the agent gets its chances back.
		s.nudges, s.repeats, s.unusable, s.invariant.broken, s.loop = 0, 0, 0, 0, loop{}
		if s.last != nil && refused(s.last.reply) {
			s.last.flaw = refusedBefore
		}
	}
	s.Assignment, s.acceptID = next, id
	s.Ended, s.halt, s.claimed = nil, nil, false
	s.trouble = trouble{fallBack: s.trouble.fallBack}
}

func (s *Session) applyMessage(m *harnessv1.MessageUser) {
	switch m.GetOrigin() {
	case fromHandoff:
		s.briefed = true
	case fromSteering:
		s.steering.now, s.loop, s.unusable = s.steering.now[1:], loop{}, 0
	case fromFollowUp:
		s.steering.later, s.loop, s.unusable = s.steering.later[1:], loop{}, 0
	case fromNotice:
		s.notices = s.notices[1:]
	case fromHarness:
		s.invariant.evidence, s.workerEnd = "", nil
		if s.last != nil && len(s.last.calls) == 0 && s.last.flaw == "" {
			s.nudges++
		}
		s.loop.told()
	}
	s.last, s.steering.stopped = nil, false
	if s.Agent.GetAcp() {
		s.resumption.add(m.GetMessage())
	}
}

func (s *Session) applyStepBegin(id string, begin *harnessv1.StepBegin) {
	s.Step++
	s.open, s.last = &step{id: id}, nil
	if begin.GetActionKey() != "" {
		s.open.action, s.actions = s.actions[0], s.actions[1:]
	}
}

func (s *Session) applyReply(reply *harnessv1.ModelReply) {
	s.open.reply, s.open.answered, s.open.snapshot = reply, true, s.Snapshot
	s.replySteps = append(s.replySteps, s.Step)
	meter.Add(s.usage, reply.GetUsage())
	s.seconds += reply.GetDuration().AsDuration().Seconds()
	s.trouble = trouble{}
}

func (s *Session) applyIncomplete(incomplete *harnessv1.ModelIncomplete) {
	meter.Add(s.usage, incomplete.GetUsage())
	if incomplete.GetUsage().GetOutputTokens() > leastBrokenOutput {
		s.trouble.brokenReplies++
	}
	if incomplete.GetText() != "" {
		s.replySteps = append(s.replySteps, s.Step)
	}
}

func (s *Session) applyCall(id string, made *harnessv1.ToolCall) {
	call := &Call{ID: made.GetCallId(), Snapshot: made.Snapshot, position: int(made.GetPosition()), eventID: id}
	use := s.open.action.GetCallTool()
	switch {
	case made.Snapshot != nil:
		use = &harnessv1.ToolUse{Name: made.GetTool(), Arguments: made.GetArguments()}
	case use == nil:
		use, call.byAgent = s.open.reply.GetMessage().GetToolUses()[call.position], s.Agent.GetAcp()
	}
	call.Use = tool.Unwrap(use)
	s.open.answered, s.open.calls = true, append(s.open.calls, call)
}

func (s *Session) applyResult(result *harnessv1.ToolResult) {
	// A call from an ACP agent can end before those that came earlier.
	i := slices.IndexFunc(s.open.calls, func(call *Call) bool { return call.ID == result.GetCallId() && call.result == nil })
	call := s.open.calls[i]
	call.result = result
	s.usage.ToolCalls[call.Use.GetName()]++
	s.seconds += result.GetDuration().AsDuration().Seconds()
	s.trouble = trouble{}
	if result.Snapshot != nil {
		s.Snapshot, s.open.changed = result.GetSnapshot(), true
	}
	if call.Use.GetName() == toolDeclare && !result.GetIsError() {
		declared, _ := readTestChanges(call.Use.GetArguments()) // They were read before the call was answered.
		s.testChanges = append(s.testChanges, declared...)
	}
	if result.Background != nil {
		s.Background = result.Background.GetCommands()
	}
	if result.GetExecutor() != "" {
		s.Executor = result.GetExecutor()
	}
	if result.GetEffect() == harnessv1.Effect_EFFECT_EXTERNAL && !result.GetDenied() || result.GetOutcomeUnknown() {
		const mostListed = 50
		s.external = append(s.external[max(0, len(s.external)-mostListed+1):], describeExternal(call))
	}
	if result.GetOutcomeUnknown() {
		s.unconfirmed = append(s.unconfirmed, result.GetCallId()+" ("+result.GetTool()+")")
	}
}

func describeExternal(call *Call) string {
	outcome := "done"
	if call.result.GetOutcomeUnknown() {
		outcome = "outcome unknown"
	} else if call.result.GetIsError() {
		outcome = "ended in an error"
	}
	return call.Use.GetName() + " " + machine.Clip(call.Use.GetArguments(), 300) + " (" + outcome + ")"
}

func (s *Session) applyStepEnd() {
	done := s.open
	s.open, s.last = nil, done
	if done.changed {
		s.changedSteps++
	}
	if s.steering.interrupt {
		s.steering.interrupt, s.steering.stopped, s.last = false, true, nil
	}
	if s.Agent.GetAcp() {
		s.applyAgentStep(done)
	}
	done.flaw = s.flawOf(done.reply)
	if done.flaw == "" {
		s.unusable = 0
	} else {
		s.unusable++
	}
	if !s.Outside() {
		s.loop.add(done.calls, s.Snapshot)
	}
	signature := failureSignature(done)
	if signature == "" || signature != s.signature {
		s.repeats = 0
	}
	if signature != "" {
		s.repeats++
	}
	s.signature = signature
}

// failureSignature is equal for steps whose calls all failed in the same way and changed nothing. It is empty for others.
func failureSignature(done *step) string {
	var signature strings.Builder
	for _, call := range done.calls {
		if done.changed || !call.result.GetIsError() || call.waited() {
			return ""
		}
		signature.WriteString(call.Use.GetName() + "\x00" + call.Use.GetArguments() + "\x00")
	}
	return signature.String()
}

func (s *Session) applyWaitEnd(end *harnessv1.WaitEnd) {
	wait, decision := s.wait, end.GetDecision()
	s.wait = nil
	switch {
	case decision == nil:
	case wait.GetKind() == harnessv1.WaitKind_WAIT_KIND_WORKER:
		s.claimed = true
	case wait.GetTool() != "" && decision.GetApproved():
		call := s.heldCall(wait)
		call.Approvals = append(call.Approvals, wait.GetMessage())
		s.allowPackages(wait.GetPackages())
	case wait.GetTool() != "":
		s.heldCall(wait).refusal = decision
	case s.Agent.GetRuntime() == runtimePerson:
		s.decision = decision
	default:
		s.invariant.decide(decision)
	}
}
