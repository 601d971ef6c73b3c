package executor_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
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

func TestMCPOverHTTPSurvivesARestartAndSpeaksTheOlderTransport(t *testing.T) {
	t.Parallel()
	server := newMCPServer()
	t.Cleanup(func() { // No client ends the session that the restart forgets.
		for session := range server.Sessions() {
			_ = session.Close()
		}
	})
	serve := func(*http.Request) *mcp.Server { return server }
	var current atomic.Pointer[mcp.StreamableHTTPHandler]
	var status atomic.Int32
	current.Store(mcp.NewStreamableHTTPHandler(serve, nil))
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodPost {
			if code := status.Swap(0); code != 0 {
				w.WriteHeader(int(code))
				return
			}
		}
		current.Load().ServeHTTP(w, request)
	}))
	t.Cleanup(remote.Close)
	older := httptest.NewServer(mcp.NewSSEHandler(serve, nil))
	t.Cleanup(older.Close)
	r := newRig(t)
	r.config.MCP = map[string]config.MCPServer{"remote": {URL: remote.URL}, "older": {URL: older.URL}}
	s := r.session(r.executor(), nil)

	require.Contains(t, s.ok("mcp__older__double", args{"n": 1}), "2 ")
	require.Contains(t, s.ok("mcp__remote__double", args{"n": 2}), "4 ")
	current.Store(mcp.NewStreamableHTTPHandler(serve, nil))
	require.Contains(t, s.ok("mcp__remote__double", args{"n": 3}), "6 ")
	for _, code := range []int32{http.StatusTooManyRequests, http.StatusBadGateway} {
		s.ok("mcp__remote__double", args{"n": 4})
		status.Store(code)
		result := s.call("mcp__remote__double", args{"n": 5})
		require.True(t, result.IsError)
		require.Equal(t, code == http.StatusBadGateway, result.OutcomeUnknown, result.Output)
	}
}

func TestAnMCPToolThatThrowsHasFailedAndKeepsItsSession(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	add := func(name string, failure error) {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: req.Session.ID()}}}, failure
		})
	}
	add("session", nil)
	add("throw", &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "Repository not found"})
	add("relay", &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "The upstream request timed out"})
	remote := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(remote.Close)
	r := newRig(t)
	r.config.MCP = map[string]config.MCPServer{"remote": {URL: remote.URL}}
	s := r.session(r.executor(), nil)

	before := s.ok("mcp__remote__session", args{})
	for range 6 { // One more than it takes to have a broken tool refused.
		result := s.call("mcp__remote__throw", args{})
		require.True(t, result.IsError)
		require.False(t, result.OutcomeUnknown)
		require.Contains(t, result.Output, "The call failed: Repository not found")
	}
	require.Equal(t, before, s.ok("mcp__remote__session", args{}))
	require.True(t, s.call("mcp__remote__relay", args{}).OutcomeUnknown)
}
