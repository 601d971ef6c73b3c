package scripted_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
)

func post(h http.Handler, path, fields string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodPost, path, strings.NewReader(`{"model":"m","stream":true,"max_tokens":9,`+fields+`}`))
	request.Header.Set("Anthropic-Version", "2023-06-01")
	response := httptest.NewRecorder()
	h.ServeHTTP(response, request)
	return response
}

const (
	hello      = `{"role":"user","content":"hi"}`
	chatCall   = `{"role":"assistant","tool_calls":[{"id":"ID","function":{"name":"f","arguments":"{}"}}]}`
	chatResult = `{"role":"tool","tool_call_id":"ID","content":"out"}`
	use        = `{"role":"assistant","content":[{"type":"tool_use","id":"ID","name":"f","input":{}}]}`
	useResult  = `{"role":"user","content":[{"type":"tool_result","tool_use_id":"ID","content":"out"}]}`
)

func list(name, id string, items ...string) string {
	return `"` + name + `":[` + strings.ReplaceAll(strings.Join(items, ","), "ID", id) + `]`
}

func TestRefusesWhatProvidersRefuse(t *testing.T) {
	h := scripted.Handler(scripted.Steps(scripted.Text("ok")), scripted.ContextWindow(100))
	for _, c := range []struct{ path, fields, want string }{
		{"/chat/completions", list("messages", "a", hello, chatCall), "has no result"},
		{"/chat/completions", list("messages", "a", hello, chatCall, hello, chatResult), "has no result"},
		{"/chat/completions", list("messages", "a", hello, chatCall, chatResult, chatResult), "follows no open call"},
		{"/chat/completions", list("messages", strings.Repeat("a", 41), hello, chatCall, chatResult), "invalid or repeated"},
		{"/chat/completions", `"tools":[{"function":{"name":"a.b"}}],` + list("messages", "", hello), "tool name"},
		{"/chat/completions", list("messages", "", `{"role":"user","content":"`+strings.Repeat("x", 400)+`"}`), "maximum context length"},
		{"/messages", list("messages", "functions.f:0", hello, use, useResult), "invalid or repeated"},
		{"/messages", list("messages", "a", hello, use, useResult, use, useResult), "invalid or repeated"},
		{"/messages", list("messages", "", `{"role":"user","content":[{"type":"text","text":" "}]}`), "must hold text"},
		{"/messages", list("messages", "", hello, `{"role":"assistant","content":[{"type":"thinking","thinking":"t","signature":"x"},{"type":"text","text":"a"}]}`, hello), "invalid signature"},
		{"/responses", list("input", "", hello, `{"type":"function_call","call_id":"a","name":"f","arguments":"{}"}`), "has no result"},
		{"/responses", list("input", "", hello, `{"type":"reasoning","encrypted_content":"x"}`, hello), "is empty"},
	} {
		response := post(h, c.path, c.fields)
		assert.Equal(t, http.StatusBadRequest, response.Code, c.fields)
		assert.Contains(t, response.Body.String(), c.want)
	}
}

func TestScriptSeesOneFormOfRequestAndKeepsNoState(t *testing.T) {
	var seen scripted.Recorder
	h := scripted.Handler(scripted.ByAgent(map[string]scripted.Script{
		"coder": scripted.Steps(scripted.Text("first"), scripted.Call("second", scripted.Args{"a": 1, "b": 2})),
	}), scripted.Record(&seen))
	for path, fields := range map[string]string{
		"/v1/chat/completions": list("messages", "a", `{"role":"system","content":"You are the coder."}`, hello, chatCall, chatResult),
		"/v1/messages":         `"system":"You are the coder.",` + list("messages", "a", hello, use, useResult),
		"/v1/responses": `"instructions":"You are the coder.",` + list("input", "a", hello,
			`{"type":"function_call","call_id":"ID","name":"f","arguments":"{}"}`, `{"type":"function_call_output","call_id":"ID","output":"out"}`),
	} {
		body := post(h, path, fields).Body.String()
		assert.Contains(t, body, `"second"`)
		assert.Equal(t, body, post(h, path, fields).Body.String())
	}
	require.Len(t, seen.From("coder"), 6)
	for _, r := range seen.Requests() {
		assert.Equal(t, []any{1, "hi", "out"}, []any{r.Step(), r.Brief(), r.LastResult()})
	}
}

func TestAFileOfRepliesGoesOnAfterACompaction(t *testing.T) {
	path := filepath.Join(t.TempDir(), "replies.yaml")
	require.NoError(t, os.WriteFile(path, []byte("[{bash: {command: a}}, {bash: {command: b}}, {bash: {command: c}}, Done.]"), 0o600))
	script, request := scripted.File(path), &scripted.Request{}
	for _, command := range []string{"a", "b", "c"} {
		calls := script(request).Calls
		require.JSONEq(t, `{"command": "`+command+`"}`, calls[0].Arguments)
		request.Messages = []scripted.Message{{Role: scripted.User, Text: "A summary."}, {Role: scripted.Assistant, Calls: calls}}
	}
	assert.Equal(t, "Done.", script(request).Text)
}
