package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/piharness/pi-harness/internal/platform/version"
	"github.com/piharness/pi-harness/internal/tools/tool"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const mcpPath = "/mcp"

// mcpHandler offers the agent the harness's tools.
func (a *Agent) mcpHandler() http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "harness", Version: version.String()}, nil)
	for _, spec := range a.Start.GetTools() {
		schema := map[string]any{}
		_ = json.Unmarshal([]byte(spec.GetParameters()), &schema) // The tool checks its own arguments.
		schema["type"] = "object"
		server.AddTool(&mcp.Tool{
			Name: spec.GetName(), Description: spec.GetDescription(), InputSchema: schema,
			// Claude Code would otherwise spend a request on searching for it.
			Meta: mcp.Meta{"anthropic/alwaysLoad": true},
		}, a.callTool)
	}
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
}

func (a *Agent) callTool(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	defer a.watch.hold(a.Silence)()
	a.oneTool.Lock()
	defer a.oneTool.Unlock()
	answered := make(chan *harnessv1.ToolResult, 1)
	a.waiting.mu.Lock()
	a.waiting.lastID++
	id := a.waiting.lastID
	a.waiting.tools = map[uint64]chan *harnessv1.ToolResult{id: answered}
	a.waiting.mu.Unlock()

	arguments := cmp.Or(tool.Clean(string(call.Params.Arguments)), "{}")
	a.emit(&executorv1.RunAgentResponse{Output: &executorv1.RunAgentResponse_ToolRequest{
		ToolRequest: &executorv1.ToolRequest{Id: id, Tool: call.Params.Name, Arguments: arguments},
	}})
	select {
	case <-a.ctx.Done():
		return nil, a.ctx.Err()
	case result := <-answered:
		content := []mcp.Content{&mcp.TextContent{Text: result.GetOutput()}}
		for _, image := range result.GetImages() {
			content = append(content, &mcp.ImageContent{Data: image.GetData(), MIMEType: image.GetMediaType()})
		}
		return &mcp.CallToolResult{Content: content, IsError: result.GetIsError()}, nil
	}
}

// AnswerTool gives the agent the result of its call.
func (a *Agent) AnswerTool(answer *executorv1.ToolAnswer) {
	a.waiting.mu.Lock()
	defer a.waiting.mu.Unlock()
	if answered := a.waiting.tools[answer.GetId()]; answered != nil {
		answered <- answer.GetResult()
		delete(a.waiting.tools, answer.GetId())
	}
}
