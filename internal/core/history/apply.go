package history

import (
	"slices"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// The words in events that change a history.
const (
	FromHandoff   = "handoff"
	FromHook      = "hook"
	ActionRepair  = "repair"
	RuntimePerson = "person"
)

// pending is what later events refer back to.
type pending struct {
	agent *harnessv1.Agent
	// uses holds the newest reply's calls, and callIDs the id that each was given.
	uses    []*harnessv1.ToolUse
	callIDs []string
	// actions are an outside worker's, and each begins a step in its turn.
	actions []*harnessv1.WorkerAction
	failure *harnessv1.Failure
}

// Outside reports whether an outside worker serves an agent, and so owns its conversation.
func Outside(agent *harnessv1.Agent) bool {
	runtime := agent.GetRuntime()
	return runtime != "builtin" && runtime != RuntimePerson && runtime != "" && !agent.GetAcp()
}

// Apply folds in the session's next event.
func (h *History) Apply(event *harnessv1.Event) {
	switch p := event.GetPayload().(type) {
	case *harnessv1.Event_HandoffAccept:
		if h.agent == nil {
			h.agent = p.HandoffAccept.GetAgent()
		}
	case *harnessv1.Event_SessionStart:
		h.Model = p.SessionStart.GetModel()
		h.start(p.SessionStart)
	case *harnessv1.Event_MessageUser:
		if !Outside(h.agent) {
			h.addUser(p.MessageUser)
		}
	case *harnessv1.Event_WorkerAction:
		if p.WorkerAction.GetEnd() == nil {
			h.actions = append(h.actions, p.WorkerAction)
		}
	case *harnessv1.Event_StepBegin:
		if p.StepBegin.GetActionKey() != "" {
			if question := h.actions[0].GetAskModel(); question != nil {
				h.rewind(question)
			}
			h.actions = h.actions[1:]
		}
	case *harnessv1.Event_ModelReply:
		h.uses = p.ModelReply.GetMessage().GetToolUses()
		h.callIDs = make([]string, len(h.uses))
		h.addReply(p.ModelReply)
	case *harnessv1.Event_ToolCall:
		position := int(p.ToolCall.GetPosition())
		if position < len(h.uses) {
			h.callIDs[position] = p.ToolCall.GetCallId()
		}
	case *harnessv1.Event_ModelIncomplete:
		if text := p.ModelIncomplete.GetText(); text != "" && !Outside(h.agent) {
			h.addInterrupted(text)
		}
	case *harnessv1.Event_ToolResult:
		position := slices.Index(h.callIDs, p.ToolResult.GetCallId())
		if position >= 0 && !Outside(h.agent) {
			h.addResult(h.uses[position], p.ToolResult)
		}
	case *harnessv1.Event_ErrorRaised:
		h.failure = p.ErrorRaised.GetFailure()
	case *harnessv1.Event_ErrorHandled:
		if p.ErrorHandled.GetAction() == ActionRepair {
			h.withholdResults(h.failure.GetMessage())
		}
	case *harnessv1.Event_ModelChange:
		h.Model = p.ModelChange.GetModel()
		h.rewritten()
	case *harnessv1.Event_ContextCompact:
		h.compact(p.ContextCompact)
	}
}
