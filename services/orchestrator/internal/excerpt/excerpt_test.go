package excerpt_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/excerpt"
)

func TestReadsSearchesAndSedCommandsGiveJoinedRanges(t *testing.T) {
	var seen excerpt.Seen
	seen.Add(&harnessv1.Event{Payload: &harnessv1.Event_ModelReply{ModelReply: &harnessv1.ModelReply{Message: &harnessv1.Message{ToolUses: []*harnessv1.ToolUse{
		{Name: "read", Arguments: `{"path":"./src/a-1.go","offset":100,"limit":20}`},
		{Name: "read", Arguments: `{"file_path":"/home/me/project/src/a-1.go","offset":"115","limit":"30"}`},
		{Name: "read", Arguments: `{"path":"src/a-1.go"}`},
		{Name: "read", Arguments: `{"path":"src/a-1.go","offset":1e30,"limit":-1}`},
		{Name: "read", Arguments: `{"path":"old/src/a-1.go","offset":700,"limit":50}`},
		{Name: "read", Arguments: `{`},
		{Name: "bash", Arguments: `{"command":"sed -n '300,310p' src/a-1.go; sed -n 9,2p src/a-1.go"}`},
	}}}}})
	seen.Add(&harnessv1.Event{Payload: &harnessv1.Event_ToolResult{ToolResult: &harnessv1.ToolResult{
		Tool: "grep", Output: "src/a-1.go-9- before\nsrc/a-1.go:10: match\nsrc/a-1.go-11- after\nsrc/a-1.go:500: a match alone\n",
	}}})

	assert.Equal(t, []excerpt.Range{{9, 11}, {100, 144}, {300, 310}}, seen.Ranges("src/a-1.go", 6))
	assert.Equal(t, []excerpt.Range{{100, 144}, {300, 310}}, seen.Ranges("src/a-1.go", 2))
	assert.Empty(t, seen.Ranges("other.go", 6))
}
