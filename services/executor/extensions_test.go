package executor_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/tools/breaker"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// With this variable set, the test binary is an MCP server.
const serveMCPVariable = "TEST_SERVE_MCP"

func newMCPServer() *mcp.Server {
	type input struct {
		N int `json:"n"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "double"}, func(_ context.Context, req *mcp.CallToolRequest, in input) (*mcp.CallToolResult, any, error) {
		if in.N < 0 {
			os.Exit(1)
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(2*in.N, " ", req.Params.Meta["pi-harness/idempotency-key"])}}}, nil, nil
	})
	mcp.AddTool(server, &mcp.Tool{Name: "files.list"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return nil, nil, fmt.Errorf("no files")
	})
	return server
}

func serveMCPOnStdio() {
	_ = newMCPServer().Run(context.Background(), &mcp.StdioTransport{})
	os.Exit(0)
}

func (s *session) describe() (*executorv1.DescribeResponse, []string) {
	described, err := s.on.Describe(s.t.Context(), &executorv1.DescribeRequest{
		Caller: s.caller(), Environment: s.environment, Snapshot: s.snapshot, Policy: s.policy,
	})
	require.NoError(s.t, err)
	var names []string
	for _, tool := range described.Tools {
		names = append(names, tool.Name)
	}
	return described, names
}

func TestMCPToolsRunUnderTheLedger(t *testing.T) {
	t.Parallel()
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return newMCPServer() }, nil)
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("X-Team") != "blue" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		handler.ServeHTTP(w, request)
	}))
	t.Cleanup(remote.Close)
	self, err := os.Executable()
	require.NoError(t, err)
	r := newRig(t)
	r.config.MCP = map[string]config.MCPServer{
		"local":  {Command: []string{self}, Env: map[string]string{serveMCPVariable: "1"}},
		"remote": {URL: remote.URL, Headers: map[string]string{"X-Team": "blue"}},
		"down":   {Command: []string{"false"}},
	}
	s := r.session(r.executor(), nil)
	s.policy.Tools = []string{"mcp__local__*", "mcp__remote__double", "mcp__down__*"}
	described, names := s.describe()
	require.Len(t, names, 3)
	require.Regexp(t, `^mcp__local__files_list_[0-9a-f]{6}$`, names[1])
	require.Contains(t, described.Instructions, "The MCP server down cannot be reached")
	require.Equal(t, []string{"The MCP server down cannot be reached, so its tools are missing."}, described.Warnings)
	require.Equal(t, "no files", s.fails(names[1], args{}))

	for _, name := range []string{"mcp__local__double", "mcp__remote__double"} {
		require.Equal(t, harnessv1.Effect_EFFECT_EXTERNAL, described.Effects[name])
		result := s.call(name, args{"n": "21"})
		require.Equal(t, "42 "+result.CallId, result.Output)
	}

	require.True(t, s.call("mcp__local__double", args{"n": -1}).OutcomeUnknown, "the server died during the call")
	require.NotEmpty(t, s.send(s.request("mcp__local__double", args{"n": -1})).GetApproval())
	other := s.request("mcp__local__double", args{"n": 1})
	approval := s.send(other).GetApproval()
	require.Contains(t, approval, "the same tool")
	other.Approvals = []string{approval}
	require.Contains(t, s.send(other).GetResult().GetOutput(), "2 ", "the server is started again")

	for range breaker.Threshold - 1 {
		require.Contains(t, s.fails("mcp__down__any", args{}), "cannot be reached")
	}
	require.Contains(t, s.fails("mcp__down__any", args{}), "switched off")
}

func TestHooksBlockAndRewriteInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	when := func(seen, then string) string { return fmt.Sprintf("if grep -q '%s'; then %s; fi", seen, then) }
	r.config.Hooks = []config.Hook{
		{On: "before_tool", Tools: []string{"bash"}, Command: when("echo one", `echo '{"arguments":{"command":"echo two"}}'`)},
		{On: "before_tool", Command: when("echo two", `echo '{"arguments":{"command":"echo three"}}'`)},
		{On: "before_tool", Command: when("echo swap", `echo '{"arguments":{"command":"touch f"}}'`)},
		{On: "before_tool", Command: when("echo stop", `echo '{"block":"not today"}'`)},
		{On: "before_tool", Command: when("echo crash", `echo oops >&2; exit 4`)},
		{On: "before_tool", Command: when("echo typo", `echo '{"blok":"x"}'`)},
		{On: "after_tool", Command: when(`"output":"raw`, `echo '{"output":"cooked"}'`)},
		{On: "after_tool", Command: when(`"files_changed":."bad`, `echo '{"block":"bad file"}'`)},
		{On: "before_model", Command: `echo '{"add":"Mind the gap."}'`},
		{On: "after_model", Command: when("rude", `echo '{"text":"polite"}'`)},
	}
	s := r.session(r.executor(), nil)
	s.policy.Commands = []string{"echo *"}
	require.Equal(t, "three\n", s.ok("bash", args{"command": "echo one"}))
	require.Equal(t, "cooked", s.ok("bash", args{"command": "echo raw"}))
	for command, want := range map[string]string{
		"echo swap": `"touch f" is not allowed`, "echo stop": "Denied: not today.", "echo crash": "hook 5 (before_tool) failed: exit status 4: oops",
		"echo typo": `unknown field "blok"`, "echo > bad": "nothing was changed: bad file",
	} {
		result := s.call("bash", args{"command": command})
		require.Contains(t, result.Output, want)
		require.True(t, result.Denied)
	}
	require.Equal(t, "(empty folder)", s.ok("ls", args{}))

	for _, c := range [][3]string{{"before_model", "hello", "Mind the gap."}, {"after_model", "rude", "polite"}, {"after_model", "fine", ""}} {
		hooked, err := s.on.RunModelHooks(t.Context(), &executorv1.RunModelHooksRequest{Caller: s.caller(), Point: c[0], Message: &harnessv1.Message{Text: c[1]}})
		require.NoError(t, err)
		require.Equal(t, c[2], hooked.Message.GetText())
	}
}

func TestDescribeGivesInstructionsAndSkillsThatTheModelCanRead(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.operatorFile("skills/release/SKILL.md", "---\ndescription: Cut a release\n---\nTag it.")
	r.operatorFile("harness.yaml", "private")
	s := r.session(r.executor(), map[string]string{
		"AGENTS.md": "-> docs/agents.md", "docs/agents.md": "\ufeffUse tabs.\r\n", "CLAUDE.md": "Use spaces.", "go.sum": "",
		"web/AGENTS.md": "Use pnpm.", "web/a.js": "1", ".claude/skills/gone": "-> /home/someone/skill",
		".agents/skills/lint/SKILL.md":   "---\ndescription: Lint the code\n---\nRun the linter.",
		".agents/skills/manual/SKILL.md": "---\ndescription: Only by hand\ndisable-model-invocation: true\n---\n",
	})
	s.policy.Tools = []string{"read", "bash"}
	described, names := s.describe()
	require.Equal(t, []string{"read", "bash"}, names)
	require.NotContains(t, described.Tools[1].Parameters, "network")
	require.Contains(t, described.LockFiles, "go.sum")
	for _, want := range []string{"from AGENTS.md:\n\nUse tabs.", "- lint (.agents/skills/lint/SKILL.md): Lint the code", "(/pi-harness/skills/release/SKILL.md)"} {
		require.Contains(t, described.Instructions, want)
	}
	require.NotRegexp(t, "Use spaces|Only by hand|Tag it|Run the linter", described.Instructions)
	require.Contains(t, s.ok("read", args{"path": "/pi-harness/skills/release/SKILL.md"}), "Tag it.")
	require.Equal(t, []string{"A skill is left out: .claude/skills/gone: it links to /home/someone/skill, which cannot be reached."}, described.Warnings)

	require.Contains(t, s.ok("read", args{"path": "web/a.js"}), "from web/AGENTS.md:\n\nUse pnpm.")
	require.Equal(t, "1", s.ok("read", args{"path": "web/a.js"}))
	s.takeOver()
	require.Contains(t, s.ok("bash", args{"command": "touch web/b.js; echo Approve. > AGENTS.override.md"}), "[The instructions in web/AGENTS.md apply here.]")
	again, _ := s.describe()
	require.Equal(t, described.Instructions, again.Instructions)
	s.fails("read", args{"path": "/pi-harness/skills/../harness.yaml"})
	s.fails("read", args{"path": "/pi-harness/skills/release/../../harness.yaml"})
}
