package session

import (
	"encoding/json"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/ending"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const toolContext = "context"

// OwnTools returns the tools that this session answers itself, and offers beside the executor's.
func (s *Session) OwnTools() []*harnessv1.ToolSpec {
	var tools []*harnessv1.ToolSpec
	if !s.Outside() {
		tools = ending.Tools(s.Assignment.GetDelegates(), s.Agent.GetReviews())
	}
	if len(s.Assignment.GetContract().GetContextRefs()) > 0 {
		tools = append(tools, &harnessv1.ToolSpec{
			Name: toolContext, Description: "Fetch one of your handoff's context references.",
			Parameters: `{"type":"object","required":["ref"],"properties":{"ref":{"type":"string"}}}`,
		})
	}
	if s.Agent.GetPolicy().GetWrites() && s.Workplace.GetChecked() {
		tools = append(tools, declareTool())
	}
	return tools
}

func (s *Session) ownTool(name string) bool {
	return (ending.IsTool(name) || name == toolContext || name == toolDeclare) &&
		slices.ContainsFunc(s.Start.GetTools(), func(tool *harnessv1.ToolSpec) bool { return tool.GetName() == name })
}

func (s *Session) runOwnTool(call *Call) Effect {
	if call.Use.GetName() == toolDeclare {
		return s.declare(call)
	}
	if call.Use.GetName() == toolContext {
		var arguments struct{ Ref string }
		if err := json.Unmarshal([]byte(call.Use.GetArguments()), &arguments); err != nil || arguments.Ref == "" {
			return s.refuse("context needs `ref`, a string.")
		}
		if err := ending.CheckFields(call.Use.GetArguments(), "ref"); err != nil {
			return s.refuse("context: " + err.Error())
		}
		return FetchContext{Ref: arguments.Ref}
	}
	if _, err := s.conclusion(s.open.calls); err != nil {
		return s.refuse(err.Error())
	}
	s.Answered(&harnessv1.ToolResult{Output: ending.Recorded})
	return nil
}

// conclusion reads how a reply's calls end the turn, if they do.
func (s *Session) conclusion(calls []*Call) (*harnessv1.SessionEnd, error) {
	var uses []*harnessv1.ToolUse
	for _, call := range calls {
		name := call.Use.GetName()
		if s.ownTool(name) && ending.IsTool(name) && (!call.result.GetIsError() || s.open != nil) {
			uses = append(uses, call.Use)
		}
	}
	end, err := ending.Read(uses, s.Assignment.GetDelegates())
	if end == nil {
		return nil, err
	}
	return s.asSessionEnd(end), nil
}

func (s *Session) asSessionEnd(end *harnessv1.WorkerEnd) *harnessv1.SessionEnd {
	handoffs := proto.CloneOf(end).GetHandoffs()
	for _, handoff := range handoffs {
		for i, ref := range handoff.GetContextRefs() {
			handoff.ContextRefs[i] = s.qualify(ref)
		}
	}
	return &harnessv1.SessionEnd{Outcome: end.GetOutcome(), Summary: end.GetSummary(), Handoffs: handoffs}
}

// qualify turns the number of one of the agent's own replies into "SESSION:STEP".
func (s *Session) qualify(ref string) string {
	var reply int
	if _, err := fmt.Sscanf(ref+"\n", "%d\n", &reply); err != nil || reply < 1 || reply > len(s.replySteps) {
		return ref
	}
	return fmt.Sprintf("%s:%d", s.Stream, s.replySteps[reply-1])
}
