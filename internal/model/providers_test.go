package model_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/model"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func withoutKeys(t *testing.T) {
	for _, name := range config.Default().Variables() {
		t.Setenv(name, "")
	}
}

func TestAKeyCommandRunsAgainOnlyWhenItsKeyIsRefused(t *testing.T) {
	runs := filepath.Join(t.TempDir(), "runs")
	var valid atomic.Value
	with := func(command string) *model.Conversation {
		return against(t, config.OpenAIChat, fmt.Sprintf("api_key_command: %q", command), func(w http.ResponseWriter, r *http.Request) {
			scripted.Handler(thoughtfulCall, scripted.RequireKey(valid.Load().(string))).ServeHTTP(w, r)
		})
	}
	c := with(fmt.Sprintf("echo >> %s; echo secret-key-$(grep -c '' %[1]s)", runs))
	for _, key := range []string{"secret-key-1", "secret-key-2"} {
		valid.Store(key)
		work(t, c, 2)
	}
	valid.Store("revoked")
	refused := failureOf(t, c)
	assert.Equal(t, failure.ModelAuth, refused.Reason)
	assert.NotContains(t, refused.Message, "secret-key")

	failed := failureOf(t, with("echo half-a-secret; echo the vault is sealed >&2; exit 2"))
	assert.Contains(t, failed.Message, "the vault is sealed")
	assert.NotContains(t, failed.Message, "half-a-secret")
	assert.Contains(t, failureOf(t, with("echo Signing in; echo key")).Message, "on one line")
}

func TestAnAuthTokenGoesAsABearerToken(t *testing.T) {
	withoutKeys(t)
	var seen scripted.Recorder
	t.Setenv("ANTHROPIC_BASE_URL", serve(t, thoughtfulCall, scripted.Record(&seen)).URL)
	t.Setenv("ANTHROPIC_AUTH_TOKEN", "token")
	work(t, converse(t, registry(t, ""), user("go")), 1)
	header := seen.Requests()[0].Header
	assert.Equal(t, []string{"Bearer token", ""}, []string{header.Get("Authorization"), header.Get("X-Api-Key")})
}

func TestWhatAServerRefusesIsLeftOutFromThenOn(t *testing.T) {
	withoutKeys(t)
	for name, c := range map[string]struct {
		keys, refuses string
		status        int
		words         string
	}{
		"summaries":     {"api: openai-responses, model: m, reasoning: low", `"summary":"auto"`, 400, "Your organization must be verified to generate reasoning summaries."},
		"cache_control": {"api: anthropic-messages, model: m", `"stream":true,"cache_control"`, 400, "cache_control: Extra inputs are not permitted"},
		"Responses":     {"model: gpt-6.2-sol", `"store":false`, 404, "404 page not found"},
	} {
		t.Run(name, func(t *testing.T) {
			var refusals atomic.Int32
			address := listen(t, func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				if bytes.Contains(body, []byte(c.refuses)) {
					refusals.Add(1)
					http.Error(w, c.words, c.status)
					return
				}
				r.Body = io.NopCloser(bytes.NewReader(body))
				scripted.Handler(thoughtfulCall).ServeHTTP(w, r)
			})
			r := registry(t, "models: {default: {base_url: '"+address+"', "+c.keys+"}}")
			work(t, converse(t, r, user("one")), 2)
			work(t, converse(t, r, user("two")), 2)
			assert.EqualValues(t, 1, refusals.Load())
		})
	}
}

func TestDeepSeekGetsReasoningOnEveryTurn(t *testing.T) {
	t.Setenv("DEEPSEEK_API_KEY", "k")
	c := converse(t, registry(t, "models: {default: {base_url: 'https://api.deepseek.com/v1', model: deepseek-v4-pro}}"),
		user("go"), &harnessv1.Message{Role: harnessv1.Role_ROLE_ASSISTANT, Text: "Done."}, user("more"))
	assert.Contains(t, string(c.Request()), `"content":"Done.","reasoning_content":""`)
	assert.Equal(t, "deepseek", c.Provider())
}

func TestTheCacheMarkFitsWhereverARequestsPiecesEnd(t *testing.T) {
	withoutAccounts(t)
	c := converse(t, registry(t, "models: {default: {provider: vertex, project: p, model: claude-sonnet-5-5}}"))
	for size := range 300 {
		c.Append(user(strings.Repeat("a", size)))
		request := c.Request()
		require.True(t, json.Valid(request))
		require.Equal(t, 2, bytes.Count(request, []byte("cache_control")))
	}
}

func TestTheProbeMakesARealToolCall(t *testing.T) {
	probe := func(script scripted.Script) (bool, error) {
		r := registry(t, serve(t, script).Config(scripted.Chat))
		settings, err := r.Settings("")
		require.NoError(t, err)
		return r.Probe(t.Context(), settings)
	}
	called, err := probe(scripted.Steps(scripted.Text("OK")))
	assert.True(t, !called && err == nil)
	called, err = probe(scripted.Steps(scripted.Call("echo", "{}"), scripted.Text("OK")))
	assert.True(t, called && err == nil)
	_, err = probe(func(r *scripted.Request) scripted.Reply {
		if r.Offers("echo") {
			return scripted.HTTPError(400, "Function tools are not supported")
		}
		return scripted.Text("OK")
	})
	assert.ErrorContains(t, err, "Function tools are not supported")
}

func TestAFileOfRepliesIsAModel(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	write("harness.yaml", "models: {default: {script: replies.yaml}}")
	write("replies.yaml", "\uFEFFdocs-writer:\r\n  - say: Looking.\r\n    read: [{path: a}, {path: b}]\r\n    bash: {command: ls, timeout: 5}\r\n  - Done.\r\n")
	cfg, err := config.Load(filepath.Join(dir, "harness.yaml"))
	require.NoError(t, err)
	r := model.NewRegistry(cfg)
	defer r.Close()
	settings, err := r.Settings("")
	require.NoError(t, err)
	assert.Equal(t, "scripted", settings.Model)
	as := func(session string) *model.Conversation {
		c, err := r.NewConversation(settings, "Any prompt.", nil, model.CacheKey("task", session))
		require.NoError(t, err)
		c.Append(user("go"))
		return c
	}

	history := work(t, as("docs-writer-2"), 2)
	assert.Equal(t, []string{`call_0_0 read {"path":"a"}`, `call_0_1 read {"path":"b"}`, `call_0_2 bash {"command":"ls","timeout":5}`},
		calls(&harnessv1.ModelReply{Message: history[0]}))
	assert.Equal(t, []string{"Looking.", "Done."}, []string{history[0].Text, history[4].Text})
	assert.Contains(t, failureOf(t, as("coder-1")).Message, `no replies for the agent "coder"`)
	write("replies.yaml", "coder: [Edited.]")
	assert.Equal(t, "Edited.", work(t, as("coder-1"), 1)[0].Text)

	for text, want := range map[string]string{
		"":                    "has no replies",
		"coder: Done.":        "line 1: expected a list",
		"- Fine.\n- bash: ls": "line 2: the arguments of bash must be a map",
		"- [":                 "not valid YAML",
		"a: [x]\na: [y]":      "line 2: a is listed twice",
	} {
		write("replies.yaml", text)
		_, err := r.Settings("")
		assert.ErrorContains(t, err, want)
	}
}
