package executor_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/tools/tool"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestALargeSetOfMCPToolsIsSearched(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, &mcp.ServerOptions{Instructions: "List before you close."})
	add := func(name, description, text string) {
		schema := json.RawMessage(`{"type":"object","properties":{"$top":{"type":"integer"}}}`)
		server.AddTool(&mcp.Tool{Name: name, Description: description, InputSchema: schema}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}, StructuredContent: req.Params.Arguments}, nil
		})
	}
	for i := range 150 {
		add(fmt.Sprint("get_thing_", i), "Gets a thing.", `{"$top": 1}`)
	}
	add("get_list", "Lists open tickets.", "Found some.")
	add("wipe", "Deletes all tickets.", "")
	remote := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(remote.Close)
	r := newRig(t)
	r.config.MCP = map[string]config.MCPServer{"big": {URL: remote.URL}}
	s := r.session(r.executor(), nil)
	s.policy.Tools = []string{"mcp__big__get_*"}

	described, names := s.describe()
	require.Equal(t, []string{tool.SearchName, tool.CallName}, names)
	require.Contains(t, described.Instructions, "List before you close.")
	found := s.ok(tool.SearchName, args{"query": "get my tickets"})
	require.True(t, strings.HasPrefix(found, "mcp__big__get_list: Lists open tickets.\nArguments: {"), found)
	require.NotContains(t, found, "wipe")

	call := func(wrapper string) *harnessv1.ToolResult {
		use := tool.Unwrap(&harnessv1.ToolUse{Name: tool.CallName, Arguments: wrapper})
		req := s.request(use.Name, nil)
		req.Arguments = use.Arguments
		return s.send(req).GetResult()
	}
	require.Equal(t, "Found some.\n"+`{"$top":2}`, call(`{"name":"mcp__big__get_list","arguments":"{\"_top\":2}"}`).Output)
	require.Equal(t, `{"$top": 1}`, call(`{"name":"mcp__big__get_thing_7","arguments":{"$top":1}}`).Output)
	require.True(t, call(`{"name":"mcp__big__wipe"}`).Denied)
	require.Contains(t, call(`{"name":"mcp__big__get_list","top":2}`).Output, "Not run")
}
