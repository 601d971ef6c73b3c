package session

import (
	"fmt"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/failure"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/meter"
)

// AwaitAgent gives the open step's reply to the ACP agent, and waits for what it does: Requested, Saved, Undone or
// HeldAt.
type AwaitAgent struct{}

func (AwaitAgent) effect() {}

// acpRunner runs another maker's agent, which asks for model replies and runs their calls itself.
//
// Whatever interrupts it, be that a crash, a denied call or a person's message, is handled in one way: the agent is
// started again from its last checkpoint, with a prompt. If the open step has a reply, that answers its first request.
type acpRunner struct{}

func (acpRunner) prepare(s *Session) Effect { return s.converse() }
func (acpRunner) ownsConversation() bool    { return true }

// takeReply leaves out the calls of the harness's tools, which are recorded when the agent makes them.
func (acpRunner) takeReply(s *Session, reply *harnessv1.ModelReply) {
	s.emit(reply)
	for position, use := range reply.GetMessage().GetToolUses() {
		if !s.IsHarnessCall(use) {
			s.recordCall(position)
		}
	}
}

func (acpRunner) act(s *Session) Effect {
	calls := s.unanswered()
	if len(calls) > 0 && !calls[0].byAgent {
		return s.runCalls()
	}
	why := whyNotRun(s.open.reply)
	if why != "" && len(s.open.reply.GetMessage().GetToolUses()) > 0 {
		s.giveUpStep(-1, &harnessv1.ToolResult{Output: why, IsError: true})
		return nil
	}
	for _, call := range calls {
		if call.refusal != nil {
			s.Undone(call.position, rejectionText(call.refusal))
			return nil
		}
		spent := s.spent(meter.Calls(call.Use.GetName()))
		if spent != "" {
			return s.exhaust(spent)
		}
	}
	return AwaitAgent{}
}

// declineCompaction answers a person who would otherwise wait for a summary that never comes.
func (s *Session) declineCompaction() Effect {
	why := fmt.Sprintf("The %s agent compacts its own conversation when it is full, and cannot be asked to.", s.Agent.GetRuntime())
	s.emit(&harnessv1.ErrorRaised{Failure: machine.Fatal(failure.Configuration, why), Attempt: s.trouble.attempts})
	s.handle(actionIgnore)
	return nil
}

// resumption is what an ACP agent is started from.
type resumption struct {
	state *harnessv1.AgentState
	// unsaved holds the messages that the state lacks.
	unsaved []*harnessv1.Message
	// edition rises when a running agent would miss something, and so has to be started again.
	edition int
}

func (r *resumption) add(message *harnessv1.Message) {
	r.unsaved = append(r.unsaved, message)
	r.edition++
}

// applyAgentStep follows the end of an ACP agent's step.
func (s *Session) applyAgentStep(done *step) {
	if done.agentState != nil {
		s.resumption.state, s.resumption.unsaved = done.agentState, nil
		if done.agentState.GetWorking() && len(done.calls) == 0 {
			// The reply was not the agent's last word. It may have been a summary for its own compaction.
			s.last = nil
		}
		return
	}
	text := "Your last reply was cut short, and is not in this conversation."
	for _, call := range done.calls {
		text += fmt.Sprintf("\n\nIt called %s %s\nResult: %s", call.Use.GetName(), machine.Clip(call.Use.GetArguments(), 2000), machine.Clip(call.result.GetOutput(), 4000))
	}
	s.resumption.add(&harnessv1.Message{Role: harnessv1.Role_ROLE_USER, Text: text})
}

// Launch is how to start the session's ACP agent.
type Launch struct {
	Snapshot string
	State    *harnessv1.AgentState
	Prompt   []*harnessv1.Message
	// Edition differs from an earlier Launch's once an agent that was started from that one is out of date.
	Edition int
}

// Launch says how to bring an ACP agent to the open step's model request.
func (s *Session) Launch() Launch {
	r := s.resumption
	opening := s.Start.GetSystemPrompt()
	if r.state != nil {
		opening = "You were restarted. Every process that you had started has ended, and $TMPDIR is empty. The workspace's files are kept."
	}
	if len(r.unsaved) == 0 {
		opening += " Go on with your work."
	}
	prompt := append([]*harnessv1.Message{{Role: harnessv1.Role_ROLE_USER, Text: opening}}, r.unsaved...)
	snapshot := s.Snapshot
	if s.open.answered {
		snapshot = s.open.snapshot
	}
	return Launch{Snapshot: snapshot, State: r.state, Prompt: prompt, Edition: r.edition}
}

// Edition is that of the next Launch.
func (s *Session) Edition() int { return s.resumption.edition }

// Reply returns the open step's reply, with what people have approved of its calls.
func (s *Session) Reply() (reply *harnessv1.ModelReply, approvals []string) {
	for _, call := range s.open.calls {
		approvals = append(approvals, call.Approvals...)
	}
	return s.open.reply, approvals
}

// IsHarnessCall reports whether an ACP agent's call is of a tool that the harness offers it over MCP.
func (s *Session) IsHarnessCall(use *harnessv1.ToolUse) bool {
	return slices.ContainsFunc(s.Start.GetTools(), func(tool *harnessv1.ToolSpec) bool { return namesTool(use, tool.GetName()) })
}

// namesTool knows the ways in which agents put an MCP server's name before its tools'.
func namesTool(use *harnessv1.ToolUse, tool string) bool {
	prefix, found := strings.CutSuffix(use.GetName(), tool)
	return found && slices.Contains([]string{"mcp__harness__", "mcp_harness_", "harness__", "harness_"}, prefix)
}

// Requested takes the ACP agent's call of one of the harness's tools, and returns the result if the call has been made.
// served holds the ids of the results that this run of the agent has had. After a restart the agent makes the step's
// calls again, so each is matched with an earlier one first, and no effect repeats.
func (s *Session) Requested(tool, arguments, snapshot string, served map[string]bool) *harnessv1.ToolResult {
	s.recovered()
	var similar *Call
	for _, call := range s.open.calls {
		if call.byAgent || served[call.ID] || call.Use.GetName() != tool {
			continue
		}
		if call.Use.GetArguments() == arguments {
			return call.result
		}
		if similar == nil && (call.result.GetEffect() == harnessv1.Effect_EFFECT_EXTERNAL && !call.result.GetDenied() || call.result.GetOutcomeUnknown()) {
			similar = call
		}
	}
	if similar != nil {
		return &harnessv1.ToolResult{CallId: similar.ID, IsError: true, Output: fmt.Sprintf(
			"Not run. Before an interruption you called %s with %s, and got this. Call again if you still need to.\n%s",
			tool, similar.Use.GetArguments(), similar.result.GetOutput())}
	}
	// A call from a script or a subagent is not in the reply, and takes a position after those that are.
	uses := s.open.reply.GetMessage().GetToolUses()
	position := 0
	for s.callAt(position) != nil || position < len(uses) && !namesTool(uses[position], tool) {
		position++
	}
	s.emit(&harnessv1.ToolCall{CallId: s.CallID(position), Tool: tool, Position: int32(position), Arguments: arguments, Snapshot: &snapshot})
	s.Keep(snapshot)
	return nil
}

func (s *Session) callAt(position int) *Call {
	for _, call := range s.open.calls {
		if call.position == position {
			return call
		}
	}
	return nil
}

// recordUnmade records the reply's calls of the harness's tools that never reached the harness.
func (s *Session) recordUnmade() {
	for position := range s.open.reply.GetMessage().GetToolUses() {
		if s.callAt(position) == nil {
			s.recordCall(position)
		}
	}
}

// Saved takes the checkpoint that ends an ACP agent's step. results has one for each call of the reply, in order.
func (s *Session) Saved(results []*harnessv1.ToolResult, snapshot string, changed []string, state *harnessv1.AgentState) {
	s.recovered()
	s.recordUnmade()
	calls := s.unanswered()
	for i, call := range calls {
		result := results[call.position]
		if i == len(calls)-1 && snapshot != s.Snapshot {
			// The files are seen only once all the calls have run.
			result.Snapshot, result.FilesChanged = &snapshot, changed
		}
		s.answer(call, result)
	}
	s.emit(&harnessv1.CheckpointSave{Snapshot: snapshot, Agent: state})
	s.Keep(snapshot)
	s.Keep(state.GetSnapshot())
	s.finishStep()
}

// Undone takes the news that policy or a person refused the call at a position, or with -1 the whole step.
func (s *Session) Undone(position int, why string) {
	s.recovered()
	s.giveUpStep(position, &harnessv1.ToolResult{Output: why, IsError: true, Denied: true})
}

// giveUpStep ends the step without the agent's state, so that the agent is told of it when it starts again.
func (s *Session) giveUpStep(position int, cause *harnessv1.ToolResult) {
	s.recordUnmade()
	for _, call := range s.unanswered() {
		result := &harnessv1.ToolResult{Output: "Not run, because of another call in the same reply.", IsError: true}
		if position < 0 || position == call.position {
			result.Output, result.Denied = cause.GetOutput(), cause.GetDenied()
		}
		s.answer(call, result)
	}
	s.finishStep()
}

// HeldAt takes the news that the agent's own call at a position, or with -1 the whole step, needs a person's approval.
func (s *Session) HeldAt(position int, why string, packages []string) {
	s.recovered()
	call := s.callAt(position)
	if calls := s.unanswered(); call == nil && len(calls) > 0 {
		call = calls[0]
	}
	if call == nil {
		s.Undone(-1, "Not allowed without a person's approval: "+why)
		return
	}
	s.hold(call, why, packages)
}

// RepliedAside takes a reply that the ACP agent asked for outside its main conversation.
func (s *Session) RepliedAside(reply *harnessv1.ModelReply) {
	reply.Usage.Steps = 0
	s.emit(&harnessv1.ModelSide{Reply: reply})
	s.Out.Spent = append(s.Out.Spent, reply.GetUsage())
}

// MaySpend reports whether the limits leave room for a request outside the main conversation. If not, it ends the turn.
func (s *Session) MaySpend() bool {
	spent := s.spent(meter.Tokens, meter.Cost)
	if spent != "" {
		s.exhaust(spent)
	}
	return spent == ""
}

// GoesStraightOn reports whether the open step's end will lead to the agent's next request, as far as can be told.
// That request can then be sent while the checkpoint is taken.
func (s *Session) GoesStraightOn() bool {
	end, _ := s.conclusion(s.open.calls)
	waiting := len(s.steering.now) + len(s.notices) + len(s.steering.edits.waiting)
	return end == nil && waiting == 0 && s.halt == nil && s.steering.model == "" && s.spent(meter.Tokens, meter.Cost, meter.Steps) == ""
}
