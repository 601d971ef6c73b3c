package ending_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/piharness/pi-harness/internal/core/ending"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestOnlyAnAnswerStandsAsTheLastWord(t *testing.T) {
	tools := []*harnessv1.ToolSpec{{Name: "write"}, {Name: "bash"}}
	for want, texts := range map[string][]string{
		ending.Empty: {"", " \n", "<think>Next I edit.</think>"},
		ending.CallAsText: {
			"<tool_call>\n<function=write>\n<parameter=path>a</parameter>\n</function>\n</tool_call>",
			"Let me look.\n<function=bash>\n<parameter=command>echo `date`",
			"```xml\n<tool_call>{}</tool_call>\n```",
			`<invoke name="bash"><parameter name="command">ls</parameter></invoke>`,
			`[TOOL_CALLS]bash{"command":"ls"}`,
			"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>bash",
			`<|channel|>commentary to=functions.bash {"command":"ls"}`,
			`{"name": "bash", "parameters": {"command": "ls"}}`,
			"I will write it:\n```json\n{\"name\": \"write\", \"arguments\": {\"path\": \"a\"}}\n```",
			"Now:\n```tool_code\nprint(default_api.bash(command='ls'))\n```",
			`[bash(command="ls")]`,
			"<tool_call>bash\n<arg_key>command</arg_key>",
			`[{"function": {"name": "bash", "arguments": "{}"}, "id": "1"}]`,
			`{"name": "bash", "arguments": {"command": "echo "hi""}}`,
			"<bash>\n<command>ls</command>\n</bash>",
		},
		"": {
			"Done.",
			"Accept <tool_call> tags in replies",
			"It printed <function main at 0x7f3a> because the call was missing.",
			"func TestCall(t *testing.T) {\n\tsend(`{\"name\": \"bash\", \"arguments\": {}}`)\n}",
			"Use this:\n```go\nvar call = map[string]any{\"name\": \"bash\", \"arguments\": args}\n```",
			"The parser now accepts `<tool_call>` tags.",
			"It reads this:\n```\n<tool_call>{}</tool_call>\n```\nand the tests pass.",
			`{"name": "Ada", "arguments": {"count": 2}}`,
			"write(path) now closes the file (see the test)",
			"<p>\n<b>bold</b>\n</p>",
		},
	} {
		for _, text := range texts {
			reply := &harnessv1.ModelReply{Message: &harnessv1.Message{Text: text, Reasoning: "Hmm."}, StopReason: harnessv1.StopReason_STOP_REASON_END}
			assert.Equal(t, want, ending.Flaw(reply, tools), text)
		}
	}
}
