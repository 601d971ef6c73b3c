package mcptools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/piharness/pi-harness/internal/tools/tool"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
)

// IdempotencyKey is where a server finds the call's id in a request's _meta.
const IdempotencyKey = "pi-harness/idempotency-key"

const maxImages = 4

func (s *Server) caller(name string) func(context.Context, *tools.Env, tool.Args) (tool.Result, error) {
	return func(ctx context.Context, env *tools.Env, args tool.Args) (tool.Result, error) {
		ctx, cancel := context.WithTimeout(ctx, s.timeout)
		defer cancel()
		send := func(c *connection) (*mcp.CallToolResult, *delivery, error) {
			ctx, sent := withDelivery(ctx)
			reply, err := c.session.CallTool(ctx, &mcp.CallToolParams{Meta: mcp.Meta{IdempotencyKey: env.CallID}, Name: name, Arguments: args})
			return reply, sent, err
		}
		// The connection may have gone while the call waited for approval.
		c, err := s.connected(ctx)
		if err != nil {
			return env.Relayed(tool.Errorf("Not run: %v.", err)), nil
		}
		reply, sent, err := send(c)
		if err != nil && sent.neverRan() && sent.sessionGone.Load() {
			c.markStale()
			if fresh, connectErr := s.connected(ctx); connectErr == nil {
				c = fresh
				reply, sent, err = send(c)
			}
		}
		var result tool.Result
		var refusal *jsonrpc.Error
		switch {
		case errors.As(err, &refusal) && (refusal.Code == jsonrpc.CodeInvalidParams || refusal.Code == jsonrpc.CodeMethodNotFound):
			result = tool.Errorf("The MCP server refused the call: %s", refusal.Message)
		case err != nil && sent.neverRan():
			c.markStale()
			result = tool.Errorf("Not run: the MCP server did not take the call: %v", withoutURL(err))
		case refusal != nil && !sent.broke.Load() && isToolFailure(refusal):
			result = tool.Errorf("The call failed: %s", withoutURL(refusal))
		case err != nil:
			if ctx.Err() == nil {
				c.markStale()
			}
			return tool.Result{}, withoutURL(err)
		default:
			result = convert(reply)
		}
		return env.Relayed(result), nil
	}
}

// lostOnTheWay is how a relay, or a server that calls another, says that it does not know the outcome either.
var lostOnTheWay = regexp.MustCompile(`(?i)timed? ?out|deadline|cancel|abort|connection|disconnect|econn|socket|gateway|fetch failed|\beof\b`)

// isToolFailure reports whether an error is the tool's own answer. Many servers send what a tool throws this way,
// and not as a result with isError.
func isToolFailure(err *jsonrpc.Error) bool {
	// The SDKs use these codes for timeouts and closed connections.
	fromTransport := -32005 <= err.Code && err.Code <= -32001
	return !fromTransport && !lostOnTheWay.MatchString(err.Message)
}

func convert(reply *mcp.CallToolResult) tool.Result {
	result := tool.Result{IsError: reply.IsError}
	var parts []string
	for _, content := range reply.Content {
		part := "[Content that cannot be shown is left out.]"
		switch content := content.(type) {
		case *mcp.TextContent:
			part = content.Text
		case *mcp.ImageContent:
			if image, err := tools.CheckImage(content.Data); err == nil && len(result.Images) < maxImages {
				part, result.Images = "["+image.Output+"]", append(result.Images, image.Images...)
			}
		case *mcp.ResourceLink:
			part = fmt.Sprintf("[Resource %s: %s]", content.Name, content.URI)
		case *mcp.EmbeddedResource:
			if content.Resource != nil && content.Resource.Text != "" {
				part = content.Resource.Text
			}
		}
		parts = append(parts, part)
	}
	if reply.StructuredContent != nil {
		structured, _ := json.Marshal(reply.StructuredContent) // it was decoded from JSON
		if !repeats(strings.Join(parts, "\n"), structured) {
			parts = append(parts, string(structured))
		}
	}
	result.Output = strings.Join(parts, "\n")
	return result
}

// repeats reports whether a result's text already says all that its structured content does. Most servers send both,
// and some wrap their text as {"result": TEXT}.
func repeats(text string, content []byte) bool {
	var decoded, structured any
	if errors.Join(json.Unmarshal(content, &structured), json.Unmarshal([]byte(text), &decoded)) == nil && reflect.DeepEqual(decoded, structured) {
		return true
	}
	wrapper, _ := structured.(map[string]any)
	for _, value := range wrapper {
		if len(wrapper) == 1 && (value == any(text) || decoded != nil && reflect.DeepEqual(decoded, value)) {
			return true
		}
	}
	return false
}

var anyURL = regexp.MustCompile(`https?://[^\s"]+`)

// withoutURL keeps a key in a server's URL out of what models and logs see.
func withoutURL(err error) error { return errors.New(anyURL.ReplaceAllString(err.Error(), "its URL")) }
