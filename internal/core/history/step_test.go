package history

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// sentAt returns the system prompt and the messages' texts, or nil.
func sentAt(t *testing.T, step int32, journal ...string) (texts []string) {
	sent, err := AtStep(func(yield func(*harnessv1.Event, error) bool) {
		for _, text := range journal {
			event := &harnessv1.Event{}
			if !yield(event, prototext.Unmarshal([]byte(text), event)) {
				return
			}
		}
	}, step)
	require.NoError(t, err)
	if sent == nil {
		return nil
	}
	texts = []string{sent.System}
	for _, message := range sent.Messages {
		texts = append(texts, message.GetText())
	}
	return texts
}

func TestAStepWithNoReplyGivesTheLastRequestTried(t *testing.T) {
	journal := []string{
		`session_start {system_prompt: "system"}`,
		`message_user {message {text: "goal"}}`,
		`step: 1 step_begin {}`,
		`step: 1 error_raised {}`,
		`step: 1 context_compact {summary: "shorter"}`,
	}
	require.Nil(t, sentAt(t, 1, journal[:2]...))
	require.Equal(t, []string{"system", "goal"}, sentAt(t, 1, journal[:3]...))
	require.Equal(t, []string{"system", "goal"}, sentAt(t, 1, journal...))
	require.Contains(t, sentAt(t, 1, append(journal, `step: 1 model_reply {}`)...)[1], "shorter")
}

func TestAnOutsideWorkersQuestionsAreRebuilt(t *testing.T) {
	journal := []string{
		`handoff_accept {agent {runtime: "elsewhere"}}`,
		`session_start {system_prompt: "the harness's"}`,
		`message_user {message {text: "the brief, which the worker may reword"}}`,
		`worker_action {key: "a" ask_model {system_prompt: "the worker's" messages {text: "one"} messages {text: "two"}}}`,
		`worker_action {key: "b" call_tool {name: "ls"}}`,
		`step: 1 step_begin {action_key: "a"}`, `step: 1 model_reply {message {text: "reply"}}`, `step: 1 step_end {}`,
		`step: 2 step_begin {action_key: "b"}`, `step: 2 tool_result {output: "files"}`, `step: 2 step_end {}`,
		`worker_action {key: "c" ask_model {keep: 1 messages {text: "three"}}}`,
		`step: 3 step_begin {action_key: "c"}`,
	}
	require.Equal(t, []string{"the worker's", "one", "two"}, sentAt(t, 1, journal...))
	require.Nil(t, sentAt(t, 2, journal...))
	require.Equal(t, []string{"the worker's", "one", "three"}, sentAt(t, 3, journal...))
}
