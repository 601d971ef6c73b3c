package pisession_test

import (
	"bytes"
	"encoding/json"
	"io"
	"iter"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/pisession"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func journal(events ...*harnessv1.Event) iter.Seq2[*harnessv1.Event, error] {
	return func(yield func(*harnessv1.Event, error) bool) {
		for _, event := range events {
			if !yield(event, nil) {
				return
			}
		}
	}
}

// export returns the texts of the last branch, and of the whole file.
func export(t *testing.T, events ...*harnessv1.Event) (branch, all []string) {
	var file bytes.Buffer
	require.NoError(t, pisession.Export(&file, "/repo", journal(events...)))
	branches := map[string][]string{}
	for line := range bytes.Lines(file.Bytes()) {
		var entry struct {
			ID, ParentID string
			Message      pisession.Message
		}
		require.NoError(t, json.Unmarshal(line, &entry))
		for _, message := range pisession.Conversation([]pisession.Message{entry.Message}) {
			if entry.Message.Role != "" {
				branch, all = append(slices.Clone(branches[entry.ParentID]), message.GetText()), append(all, message.GetText())
				branches[entry.ID] = branch
			}
		}
	}
	return branch, all
}

func user(text string) *harnessv1.Message {
	return &harnessv1.Message{Role: harnessv1.Role_ROLE_USER, Text: text}
}

// reply has one call, whose arguments are malformed.
func reply(text string) *harnessv1.Event {
	message := &harnessv1.Message{Role: harnessv1.Role_ROLE_ASSISTANT, Text: text, ToolUses: []*harnessv1.ToolUse{{Id: "call_0", Name: "ls", Arguments: `{"path`}}}
	return &harnessv1.Event{Payload: &harnessv1.Event_ModelReply{ModelReply: &harnessv1.ModelReply{Message: message}}}
}

func result(text string) *harnessv1.Event {
	return &harnessv1.Event{Payload: &harnessv1.Event_ToolResult{ToolResult: &harnessv1.ToolResult{Output: text}}}
}

func TestWhatACompactionReplacedStaysAsAnEarlierBranch(t *testing.T) {
	branch, all := export(t,
		&harnessv1.Event{Payload: &harnessv1.Event_MessageUser{MessageUser: &harnessv1.MessageUser{Message: user("brief")}}},
		reply("old"), result("old result"), reply("kept"), result("kept result"),
		&harnessv1.Event{Payload: &harnessv1.Event_ContextCompact{ContextCompact: &harnessv1.ContextCompact{Summary: "the summary", KeptMessages: 2}}},
		reply("new"), result("new result"),
	)
	require.Contains(t, branch[0], "the summary")
	require.Equal(t, []string{"kept", "kept result", "new", "new result"}, branch[1:])
	require.Equal(t, []string{"brief", "old", "old result"}, all[:3])
}

func TestAWorkersLastResultIsExportedThoughNoQuestionHoldsIt(t *testing.T) {
	step := func(action *harnessv1.WorkerAction, answer *harnessv1.Event) []*harnessv1.Event {
		return []*harnessv1.Event{
			{Payload: &harnessv1.Event_WorkerAction{WorkerAction: action}},
			{Payload: &harnessv1.Event_StepBegin{StepBegin: &harnessv1.StepBegin{ActionKey: action.GetKey()}}}, answer,
		}
	}
	call := func(key, id string) *harnessv1.WorkerAction {
		return &harnessv1.WorkerAction{Key: key, Action: &harnessv1.WorkerAction_CallTool{CallTool: &harnessv1.ToolUse{Id: id}}}
	}
	ask := &harnessv1.WorkerAction_AskModel{AskModel: &harnessv1.ModelQuestion{Messages: []*harnessv1.Message{user("brief")}}}
	branch, _ := export(t, slices.Concat(
		[]*harnessv1.Event{{Payload: &harnessv1.Event_HandoffAccept{HandoffAccept: &harnessv1.HandoffAccept{Agent: &harnessv1.Agent{Runtime: "pi"}}}}},
		step(&harnessv1.WorkerAction{Key: "a", Action: ask}, reply("looking")),
		step(call("b", ""), result("the worker's own call")), step(call("c", "call_0"), result("found")),
	)...)
	require.Equal(t, []string{"brief", "looking", "found"}, branch)
}

func TestASessionWithNoConversationIsNotExported(t *testing.T) {
	require.ErrorIs(t, pisession.Export(io.Discard, "/repo", journal()), pisession.ErrEmpty)
}
