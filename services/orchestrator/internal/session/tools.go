package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// The tools that the session answers itself.
const (
	toolHandoff = "handoff"
	toolDecline = "decline"
	toolVerdict = "verdict"
	toolContext = "context"
)

const handoffParameters = `{"type":"object","required":["to","spec"],"properties":{
"to":{"type":"string","description":"The agent that gets the work."},
"spec":{"type":"string","description":"What to do and why. The receiver sees the task's goal and this, not your conversation."},
"id":{"type":"string","description":"A short name, for other handoffs to wait on."},
"after":{"type":"array","items":{"type":"string"},"description":"Ids of the handoffs whose results this one starts from."},
"targets":{"type":"array","items":{"type":"string"},"description":"Files it is expected to change."},
"acceptance":{"type":"array","items":{"type":"string"},"description":"Shell commands that must exit 0 on the result. The harness runs them, beside the user's own."},
"context_refs":{"type":"array","items":{"type":"string"},"description":"What the receiver may fetch: your own steps by number, counting your replies from 1, or ids of earlier handoffs."},
"artifacts":{"type":"array","items":{"type":"string"},"description":"Files that must exist in the result."},
"budget":{"type":"object","properties":{"tokens":{"type":"integer"},"cost_usd":{"type":"number"},"steps":{"type":"integer"},"duration":{"type":"string"}},"description":"Leave out to share your own."},
"timeout":{"type":"string","description":"Such as \"20m\"."},
"on_timeout":{"type":"string","description":"\"return\" (the default), \"retry\" or \"reassign:AGENT\"."}}}`

// OwnTools returns the tools that this session offers beside the executor's.
func (s *Session) OwnTools() []*harnessv1.ToolSpec {
	if s.Outside() {
		return nil
	}
	var tools []*harnessv1.ToolSpec
	add := func(name, description, parameters string) {
		tools = append(tools, &harnessv1.ToolSpec{Name: name, Description: description, Parameters: strings.ReplaceAll(parameters, "\n", "")})
	}
	if delegates := s.Assignment.GetDelegates(); len(delegates) > 0 {
		description := "Hand work to another agent, which ends your turn. Several handoffs in one reply run in parallel, each on its own " +
			"copy of the files, unless `after` orders them. You are asked again only if one fails or is declined. Agents:"
		for _, name := range slices.Sorted(maps.Keys(delegates)) {
			description += "\n- " + name + ": " + delegates[name]
		}
		add(toolHandoff, description, handoffParameters)
	}
	if s.Agent.GetReviews() {
		add(toolVerdict, "Give your verdict, which ends your turn. A rejection goes back to the author with your comments.",
			`{"type":"object","required":["approve"],"properties":{"approve":{"type":"boolean"},"comments":{"type":"string","description":"What has to change and where, or why the work is right."}}}`)
	}
	if len(s.Assignment.GetContract().GetContextRefs()) > 0 {
		add(toolContext, "Fetch one of your handoff's context references.",
			`{"type":"object","required":["ref"],"properties":{"ref":{"type":"string"}}}`)
	}
	add(toolDecline, "Give the work back because it cannot be done as asked. This ends your turn, and your changes are dropped.",
		`{"type":"object","required":["reason"],"properties":{"reason":{"type":"string"}}}`)
	return tools
}

func (s *Session) ownTool(name string) bool {
	switch name {
	case toolHandoff, toolDecline, toolVerdict, toolContext:
		return slices.ContainsFunc(s.Start.GetTools(), func(tool *harnessv1.ToolSpec) bool { return tool.GetName() == name })
	}
	return false
}

func (s *Session) runOwnTool(call *Call) Effect {
	if call.Use.GetName() == toolContext {
		var arguments struct{ Ref string }
		if err := json.Unmarshal([]byte(call.Use.GetArguments()), &arguments); err != nil || arguments.Ref == "" {
			return s.refuse("context needs `ref`, a string.")
		}
		return FetchContext{Call: call, Ref: arguments.Ref}
	}
	if _, err := s.conclusion(s.open.calls); err != nil {
		return s.refuse(err.Error())
	}
	s.Answered(&harnessv1.ToolResult{Output: "Recorded."})
	return nil
}

// conclusion reads how a reply's calls end the turn, if they do. They stand or fall together.
func (s *Session) conclusion(calls []*Call) (*harnessv1.SessionEnd, error) {
	var end *harnessv1.SessionEnd
	for _, call := range calls {
		name := call.Use.GetName()
		if !s.ownTool(name) || name == toolContext || call.result.GetIsError() && s.open == nil {
			continue
		}
		next, err := s.readEnding(call.Use)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s: %w. Nothing was sent; make the corrected calls again", name, err)
		case end == nil:
			end = next
		case len(end.GetHandoffs()) > 0 && len(next.GetHandoffs()) > 0:
			end.Handoffs = append(end.Handoffs, next.GetHandoffs()...)
		default:
			return nil, errors.New("one reply can end your turn in one way only: handoffs, one verdict or one decline")
		}
	}
	return end, nil
}

func (s *Session) readEnding(use *harnessv1.ToolUse) (*harnessv1.SessionEnd, error) {
	if use.GetName() == toolHandoff {
		handoff, err := s.readHandoff(use.GetArguments())
		return &harnessv1.SessionEnd{Outcome: harnessv1.Outcome_OUTCOME_DELEGATED, Handoffs: []*harnessv1.Handoff{handoff}}, err
	}
	var arguments struct {
		Reason   string `json:"reason"`
		Approve  any    `json:"approve"`
		Comments any    `json:"comments"`
	}
	if err := json.Unmarshal([]byte(use.GetArguments()), &arguments); err != nil {
		return nil, fmt.Errorf("the arguments are not a JSON object of the right shape (%w)", err)
	}
	if use.GetName() == toolDecline {
		if arguments.Reason == "" {
			return nil, errors.New("`reason` is required")
		}
		return &harnessv1.SessionEnd{Outcome: harnessv1.Outcome_OUTCOME_DECLINED, Summary: arguments.Reason}, nil
	}
	comments := strings.Join(asList(arguments.Comments), "\n")
	switch fmt.Sprint(arguments.Approve) {
	case "true":
		return &harnessv1.SessionEnd{Outcome: harnessv1.Outcome_OUTCOME_APPROVED, Summary: comments}, nil
	case "false":
		return &harnessv1.SessionEnd{Outcome: harnessv1.Outcome_OUTCOME_REJECTED, Summary: comments}, nil
	}
	return nil, errors.New("`approve` must be true or false")
}

func (s *Session) readHandoff(text string) (*harnessv1.Handoff, error) {
	var arguments map[string]any
	if err := json.Unmarshal([]byte(text), &arguments); err != nil {
		return nil, fmt.Errorf("the arguments are not a JSON object (%w)", err)
	}
	for _, list := range []string{"after", "targets", "acceptance", "context_refs", "artifacts"} {
		if value, given := arguments[list]; given {
			arguments[list] = asList(value)
		}
	}
	clean, err := json.Marshal(arguments)
	if err != nil {
		return nil, err
	}
	handoff := &harnessv1.Handoff{}
	if err := protojson.Unmarshal(clean, handoff); err != nil {
		return nil, err
	}
	for i, ref := range handoff.GetContextRefs() {
		handoff.ContextRefs[i] = s.qualify(ref)
	}
	return handoff, s.checkHandoff(handoff)
}

func (s *Session) checkHandoff(handoff *harnessv1.Handoff) error {
	delegates := s.Assignment.GetDelegates()
	if _, known := delegates[handoff.GetTo()]; !known {
		return fmt.Errorf("there is no agent %q to hand work to; choose from %v", handoff.GetTo(), slices.Sorted(maps.Keys(delegates)))
	}
	if strings.TrimSpace(handoff.GetSpec()) == "" {
		return errors.New("`spec` is required")
	}
	return nil
}

// qualify turns the number of one of the agent's own replies into "SESSION:STEP".
func (s *Session) qualify(ref string) string {
	var reply int
	if _, err := fmt.Sscanf(ref+"\n", "%d\n", &reply); err != nil || reply < 1 || reply > len(s.replySteps) {
		return ref
	}
	return fmt.Sprintf("%s:%d", s.Stream, s.replySteps[reply-1])
}

// asList takes a list, or the single value that models often write in place of one.
func asList(value any) []string {
	items, isList := value.([]any)
	if !isList && value != nil {
		items = []any{value}
	}
	list := make([]string, len(items))
	for i, item := range items {
		list[i] = fmt.Sprint(item)
	}
	return list
}
