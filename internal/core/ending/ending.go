// Package ending owns the tools with which a model ends its turn: how they are described, and how their calls are read.
package ending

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

const (
	toolHandoff = "handoff"
	toolDecline = "decline"
	toolVerdict = "verdict"
)

// What a model is told about the way it ended.
const (
	Recorded  = "Recorded."
	CutOff    = "Your reply was cut off by the output limit. Go on, with less in one reply."
	NoVerdict = "End your review by calling the verdict tool."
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

// Tools returns those of an agent that may hand work to the delegates, and perhaps reviews.
func Tools(delegates map[string]string, reviews bool) []*harnessv1.ToolSpec {
	var tools []*harnessv1.ToolSpec
	add := func(name, description, parameters string) {
		tools = append(tools, &harnessv1.ToolSpec{Name: name, Description: description, Parameters: strings.ReplaceAll(parameters, "\n", "")})
	}
	if len(delegates) > 0 {
		description := "Hand work to another agent, which ends your turn. Several handoffs in one reply run in parallel, each on its own " +
			"copy of the files, unless `after` orders them. You are asked again only if one fails or is declined. Agents:"
		for _, name := range slices.Sorted(maps.Keys(delegates)) {
			description += "\n- " + name + ": " + delegates[name]
		}
		add(toolHandoff, description, handoffParameters)
	}
	if reviews {
		add(toolVerdict, "Give your verdict, which ends your turn. A rejection goes back to the author with your comments.",
			`{"type":"object","required":["approve"],"properties":{"approve":{"type":"boolean"},"comments":{"type":"string","description":"What has to change and where, or why the work is right."}}}`)
	}
	add(toolDecline, "Give the work back because it cannot be done as asked. This ends your turn, and your changes are dropped.",
		`{"type":"object","required":["reason"],"properties":{"reason":{"type":"string"}}}`)
	return tools
}

// IsTool reports whether the name is one that Tools can return.
func IsTool(name string) bool {
	return name == toolHandoff || name == toolDecline || name == toolVerdict
}

// Read says how one reply's calls of these tools end the turn, or nil if there are none. If one is invalid, all are
// refused, and the error is worded for the model.
func Read(uses []*harnessv1.ToolUse, delegates map[string]string) (*harnessv1.WorkerEnd, error) {
	var end *harnessv1.WorkerEnd
	for _, use := range uses {
		next, err := readOne(use, delegates)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s: %w. Nothing was sent; make the corrected calls again", use.GetName(), err)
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

func readOne(use *harnessv1.ToolUse, delegates map[string]string) (*harnessv1.WorkerEnd, error) {
	if use.GetName() == toolHandoff {
		handoff, err := readHandoff(use.GetArguments(), delegates)
		return &harnessv1.WorkerEnd{Outcome: harnessv1.Outcome_OUTCOME_DELEGATED, Handoffs: []*harnessv1.Handoff{handoff}}, err
	}
	known := []string{"approve", "comments"}
	if use.GetName() == toolDecline {
		known = []string{"reason"}
	}
	if err := CheckFields(use.GetArguments(), known...); err != nil {
		return nil, err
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
		return &harnessv1.WorkerEnd{Outcome: harnessv1.Outcome_OUTCOME_DECLINED, Summary: arguments.Reason}, nil
	}
	comments := strings.Join(AsList(arguments.Comments), "\n")
	switch strings.ToLower(fmt.Sprint(arguments.Approve)) {
	case "true":
		return &harnessv1.WorkerEnd{Outcome: harnessv1.Outcome_OUTCOME_APPROVED, Summary: comments}, nil
	case "false":
		return &harnessv1.WorkerEnd{Outcome: harnessv1.Outcome_OUTCOME_REJECTED, Summary: comments}, nil
	}
	return nil, errors.New("`approve` must be true or false")
}

// CheckFields refuses an argument that would otherwise be dropped unread.
func CheckFields(arguments string, known ...string) error {
	var fields map[string]any
	_ = json.Unmarshal([]byte(arguments), &fields) // the caller's own decoding reports this
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if fields[name] != nil && !slices.Contains(known, strings.ToLower(name)) {
			return fmt.Errorf("there is no argument %q; it takes %v", name, known)
		}
	}
	return nil
}

func readHandoff(text string, delegates map[string]string) (*harnessv1.Handoff, error) {
	var arguments map[string]any
	if err := json.Unmarshal([]byte(text), &arguments); err != nil {
		return nil, fmt.Errorf("the arguments are not a JSON object (%w)", err)
	}
	for _, list := range []string{"after", "targets", "acceptance", "context_refs", "artifacts"} {
		if value, given := arguments[list]; given {
			arguments[list] = AsList(value)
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
	return handoff, CheckHandoff(handoff, delegates)
}

// CheckHandoff refuses a handoff that says nothing, or goes to an agent that is not among the delegates.
func CheckHandoff(handoff *harnessv1.Handoff, delegates map[string]string) error {
	if _, known := delegates[handoff.GetTo()]; !known {
		return fmt.Errorf("there is no agent %q to hand work to; choose from %v", handoff.GetTo(), slices.Sorted(maps.Keys(delegates)))
	}
	if strings.TrimSpace(handoff.GetSpec()) == "" {
		return errors.New("`spec` is required")
	}
	return nil
}

// AsList takes a list, or what models often write in place of one: a single value, or the list's JSON in a string.
func AsList(value any) []string {
	var quoted []string
	if text, _ := value.(string); strings.HasPrefix(text, "[") && json.Unmarshal([]byte(text), &quoted) == nil {
		return quoted
	}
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
