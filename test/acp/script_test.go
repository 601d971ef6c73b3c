//go:build linux

package acp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/piharness/pi-harness/internal/scripted"
)

var modelNames = map[string]string{
	scripted.Messages: "claude-sonnet-5-5", scripted.Responses: "gpt-6.2-sol", scripted.Gemini: "gemini-4-carbon", scripted.Chat: "qwen3-coder",
}

// dialect knows how a model calls one agent's tools.
type dialect struct {
	name, api, shellTool, mcpPrefix string
}

var dialects = map[string]dialect{
	"claude":   {"claude", scripted.Messages, "Bash", "mcp__harness__"},
	"codex":    {"codex", scripted.Responses, "", "mcp__harness__"},
	"gemini":   {"gemini", scripted.Gemini, "run_shell_command", "mcp_harness_"},
	"opencode": {"opencode", scripted.Chat, "bash", "harness_"},
	"qwen":     {"qwen", scripted.Chat, "run_shell_command", "mcp__harness__"},
}

// inJavaScript is how Codex's models call every tool.
func inJavaScript(tool string, arguments scripted.Args) scripted.Reply {
	text, _ := json.Marshal(arguments)
	return scripted.Call("exec", fmt.Sprintf("// @exec: {\"yield_time_ms\": 300000}\ntext(await tools.%s(%s))", tool, text))
}

func (d dialect) shell(command string) scripted.Reply {
	if d.name == "codex" {
		return inJavaScript("exec_command", scripted.Args{"cmd": command, "login": false, "yield_time_ms": 30000})
	}
	return scripted.Call(d.shellTool, scripted.Args{"command": command, "description": "a step"})
}

func (d dialect) harness(tool string, arguments scripted.Args) scripted.Reply {
	if d.name == "codex" {
		return inJavaScript(d.mcpPrefix+tool, arguments)
	}
	return scripted.Call(d.mcpPrefix+tool, arguments)
}

func (d dialect) note(line string) scripted.Reply { return d.shell("echo " + line + " >> log.txt") }

func (d dialect) invoice(id string) scripted.Reply {
	return d.harness("mcp__billing__invoice", scripted.Args{"id": id})
}

// script answers the main conversations of one test's tasks, and keeps their requests.
type script struct {
	tag   string
	reply scripted.Script

	mu       sync.Mutex
	requests []*scripted.Request
}

var (
	scripts sync.Map
	tagged  = regexp.MustCompile(`case-[A-Z0-9]{8}`)
)

func newScript(reply scripted.Script) *script {
	s := &script{tag: "case-" + rand.Text()[:8], reply: reply}
	scripts.Store(s.tag, s)
	return s
}

// steps goes by the results in a conversation, since agents add messages of their own when they resume.
// An agent that has lost a result therefore repeats a step.
func steps(replies ...scripted.Reply) *script {
	return newScript(func(r *scripted.Request) scripted.Reply { return step(r, replies...) })
}

func step(r *scripted.Request, replies ...scripted.Reply) scripted.Reply {
	if done := results(r); done < len(replies) {
		return replies[done]
	}
	return scripted.Text("All done.")
}

func results(r *scripted.Request) (n int) {
	for _, message := range r.Messages {
		if message.Role == scripted.Tool {
			n++
		}
	}
	return n
}

func (s *script) seen() []*scripted.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func respond(r *scripted.Request) scripted.Reply {
	if r.Model != "scripted" && !strings.Contains(fmt.Sprint(r.Header), realKey) {
		return scripted.HTTPError(http.StatusUnauthorized, "that is not the key")
	}
	if len(r.Tools) == 0 || r.Mentions("generate a very short title") {
		return scripted.Text(`{"title": "A title"}`).Using(100, 10)
	}
	found, ok := scripts.Load(string(tagged.Find(r.Body)))
	if !ok {
		return scripted.HTTPError(http.StatusBadRequest, "no script for this conversation")
	}
	s := found.(*script)
	s.mu.Lock()
	s.requests = append(s.requests, r)
	s.mu.Unlock()
	return s.reply(r)
}

// billingServer is an operator's MCP server whose one tool has an effect outside the sandbox.
type billingServer struct {
	*httptest.Server
	mu   sync.Mutex
	sent map[string]int
}

func startBilling() *billingServer {
	b := &billingServer{sent: map[string]int{}}
	server := mcp.NewServer(&mcp.Implementation{Name: "billing"}, nil)
	type invoice struct {
		ID string `json:"id"`
	}
	mcp.AddTool(server, &mcp.Tool{Name: "invoice", Description: "Send an invoice."}, func(_ context.Context, _ *mcp.CallToolRequest, in invoice) (*mcp.CallToolResult, any, error) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.sent[in.ID]++
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "sent " + in.ID}}}, nil, nil
	})
	b.Server = httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	return b
}

func (b *billingServer) count(id string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.sent[id]
}
