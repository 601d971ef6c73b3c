package model_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/model"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// secondSteps are shaped like the real agents' requests after one call of the tool "run", which failed.
var secondSteps = map[string]struct{ path, body string }{
	config.OpenAIChat: {"/v1/chat/completions", `{"model":"theirs","stream":true,"tools":[{"type":"function","function":{"name":"run"}}],"messages":[` +
		`{"role":"user","content":"<go>"},{"role":"assistant","tool_calls":[{"id":"c1","function":{"name":"run","arguments":"{}"}}]},` +
		`{"role":"tool","tool_call_id":"c1","content":[{"type":"text","text":"no"}]}]}`},
	config.OpenAIResponses: {"/v1/responses", `{"model":"theirs","stream":true,"input":[{"type":"additional_tools","role":"developer","tools":[` +
		`{"type":"namespace","name":"functions","tools":[{"type":"function","name":"run"}]}]},{"role":"user","content":"<go>"},` +
		`{"type":"custom_tool_call","call_id":"c1","name":"run","input":"ls"},{"type":"custom_tool_call_output","call_id":"c1","output":"no"}]}`},
	config.AnthropicMessages: {"/v1/messages?beta=true", `{"model":"theirs","stream":true,"max_tokens":9,"tools":[{"name":"run"}],"messages":[` +
		`{"role":"user","content":"<go>"},{"role":"system","content":[{"type":"text","text":"Mind."}]},` +
		`{"role":"assistant","content":[{"type":"tool_use","id":"c1","name":"run","input":{"source":{"url":"http://a.example"}}}]},` +
		`{"role":"user","content":[{"type":"tool_result","tool_use_id":"c1","content":"no","is_error":true}]}]}`},
	config.Gemini: {"/v1beta/models/theirs:streamGenerateContent?alt=sse", `{"tools":[{"functionDeclarations":[{"name":"run"}]}],"contents":[` +
		`{"role":"user","parts":[{"text":"<go>"}]},{"role":"model","parts":[{"functionCall":{"id":"c1","name":"run","args":{}}}]},` +
		`{"role":"user","parts":[{"functionResponse":{"id":"c1","name":"run","response":{"error":"no"}}}]}]}`},
}

func secondStep(api string, stream bool) model.RawRequest {
	path, body := secondSteps[api].path, secondSteps[api].body
	if !stream {
		path, body = strings.Replace(path, "streamGenerateContent?alt=sse", "generateContent", 1), strings.Replace(body, `"stream":true,`, "", 1)
	}
	header := http.Header{"Anthropic-Beta": {"new"}}
	for _, name := range []string{"Authorization", "X-Api-Key", "X-Goog-Api-Key", "Openai-Organization", "X-Gateway-Host"} {
		header.Set(name, "made-up")
	}
	return model.RawRequest{Path: path, Header: header, Body: []byte(body)}
}

func TestForwardedRequestChangesOnlyInItsKeyAndModel(t *testing.T) {
	t.Setenv("KEY", "real-key")
	eachAPI(t, func(t *testing.T, api string) {
		for _, stream := range []bool{true, false} {
			var seen scripted.Recorder
			server := serve(t, scripted.Steps(scripted.Call("run", `{"a":1}`).Saying("Again.").Using(1000, 100)), scripted.Record(&seen), scripted.RequireKey("real-key"))
			r := registry(t, server.Config(api)+"    api_key_env: KEY\n    price: {input: 1, output: 10}\n")
			request := secondStep(api, stream)
			raw, err := r.Forward(t.Context(), "default", request, nil)
			require.NoError(t, err)

			arrived := seen.Requests()[0]
			assert.Equal(t, strings.Replace(string(request.Body), "theirs", "scripted", 1), string(arrived.Body))
			assert.Equal(t, strings.Replace(request.Path, "theirs", "scripted", 1), arrived.Path)
			assert.Equal(t, "new", arrived.Header.Get("Anthropic-Beta"))
			assert.NotContains(t, fmt.Sprint(arrived.Header), "made-up")
			assert.Equal(t, []any{"<go>", 1, "no", []string{"run"}}, []any{arrived.Brief(), arrived.Step(), arrived.LastResult(), arrived.Tools})

			assert.Equal(t, []string{`call_1_0 run {"a":1}`}, calls(raw.Reply))
			assert.Equal(t, "Again.", raw.Reply.Message.Text)
			assert.Equal(t, harnessv1.StopReason_STOP_REASON_TOOL_USE, raw.Reply.StopReason)
			assert.InDelta(t, 0.002, raw.Reply.Usage.CostUsd, 1e-12)

			direct := httptest.NewRequest(http.MethodPost, arrived.Path, strings.NewReader(string(arrived.Body)))
			direct.Header = arrived.Header
			original := httptest.NewRecorder()
			scripted.Handler(scripted.Steps(scripted.Call("run", `{"a":1}`).Saying("Again.").Using(1000, 100))).ServeHTTP(original, direct)
			assert.Equal(t, []string{original.Header().Get("Content-Type"), original.Body.String()}, []string{raw.ContentType, string(raw.Body)})
		}
	})
}

func TestInspectReadsEveryProtocolAlike(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		in, err := model.Inspect(secondStep(api, true))
		require.NoError(t, err)
		failed := api == config.AnthropicMessages || api == config.Gemini
		assert.Equal(t, &model.Inspection{
			API: api, Model: "theirs", Stream: true, Tools: []string{"run"}, Results: []model.ToolResult{{CallID: "c1", Text: "no", IsError: failed}},
		}, in)
	})
}

func TestCodexsKindsOfToolAreAllSeenAsCalls(t *testing.T) {
	reply := scripted.Call("apply_patch", "*** Begin").And("mcp__harness__verdict", `{"approve":true}`).And("tool_search", `{"query":"q"}`)
	raw, err := registry(t, serve(t, scripted.Steps(reply)).Config(scripted.Responses)).Forward(t.Context(), "", model.RawRequest{Path: "/responses", Body: []byte(
		`{"model":"m","stream":true,"input":[{"role":"user","content":"go"}],"tools":[{"type":"custom","name":"apply_patch"},` +
			`{"type":"tool_search","execution":"client"},{"type":"namespace","name":"mcp__harness","tools":[{"type":"function","name":"verdict"}]}]}`)}, nil)
	require.NoError(t, err)
	assert.Equal(t, []string{`call_0_0 apply_patch {"input":"*** Begin"}`, `call_0_1 mcp__harness__verdict {"approve":true}`, `call_0_2 tool_search {"query":"q"}`}, calls(raw.Reply))
	assert.Contains(t, string(raw.Body), `"name":"verdict","namespace":"mcp__harness"`)
}

func TestWhatTheProviderHostsIsRefusedUnlessGranted(t *testing.T) {
	reached := 0
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { reached++; w.WriteHeader(http.StatusTeapot) }))
	defer server.Close()
	for _, c := range []struct{ api, body, want string }{
		{config.AnthropicMessages, `"tools":[{"type":"web_search_20260318","name":"w"}]`, "web_search"},
		{config.AnthropicMessages, `"tools":[{"type":"advisor_20260301"}]`, "advisor"},
		{config.AnthropicMessages, `"mcp_servers":[{}]`, "mcp"},
		{config.AnthropicMessages, `"speed":"fast"`, "premium_tier"},
		{config.AnthropicMessages, `"fallbacks":[{"model":"dear"}]`, "other_models"},
		{config.AnthropicMessages, `"messages":[{"content":[{"type":"tool_addition","tool":{"definition":{"type":"code_execution_20260521"}}}]}]`, "code_execution"},
		{config.AnthropicMessages, `"messages":[{"content":[{"type":"tool_result","content":[{"source":{"url":"https://a.example"}}]}]}]`, "web_fetch"},
		{config.OpenAIResponses, `"input":[{"type":"additional_tools","tools":[{"type":"namespace","tools":[{"type":"mcp"}]}]}]`, "mcp"},
		{config.OpenAIResponses, `"tools":[{"type":"shell","environment":{"type":"container_auto"}}]`, "code_execution"},
		{config.OpenAIResponses, `"previous_response_id":"r"`, "storage"},
		{config.OpenAIChat, `"web_search_options":{}`, "web_search"},
		{config.OpenAIChat, `"n":2`, "several_replies"},
		{config.OpenAIChat, `"messages":[{"content":[{"image_url":{"url":"https://a.example"}}]}]`, "web_fetch"},
		{config.Gemini, `"tools":{"google_search":{}}`, "web_search"},
		{config.Gemini, `"tools":[{"functionDeclarations":[],"urlContext":{}}]`, "web_fetch"},
		{config.Gemini, `"contents":[{"parts":[{"file_data":{"file_uri":"https://a.example"}}]}]`, "web_fetch"},
	} {
		r := registry(t, fmt.Sprintf("models: {default: {api: %s, base_url: '%s', model: m}}", c.api, server.URL))
		request, before := model.RawRequest{Path: secondSteps[c.api].path, Body: []byte("{" + c.body + "}")}, reached
		_, err := r.Forward(t.Context(), "", request, nil)
		require.ErrorContains(t, err, fmt.Sprintf("%q, which this agent has not been granted", c.want), c.body)
		require.Equal(t, before, reached)

		request.Granted = []string{c.want}
		raw, _ := r.Forward(t.Context(), "", request, nil)
		assert.Equal(t, http.StatusTeapot, raw.Status)
	}
}

func TestOnlyModelRequestsInTheModelsProtocolAreForwarded(t *testing.T) {
	r := registry(t, serve(t, nil).Config(scripted.Chat))
	for _, c := range []struct{ path, body, want string }{
		{"/v1/files", `{}`, "is not forwarded"},
		{"/v1/messages/batches", `{}`, "is not forwarded"},
		{"/v1/messages", `{}`, `model "default" speaks openai-chat, and this agent speaks anthropic-messages`},
		{"/v1/chat/completions", `[]`, "not a JSON object"},
		{"/v1/chat/completions", `{"model":"a","Model":"b"}`, "twice"},
	} {
		raw, err := r.Forward(t.Context(), "", model.RawRequest{Path: c.path, Body: []byte(c.body)}, nil)
		assert.Nil(t, raw)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestForwardedFailuresAreClassedAndCounted(t *testing.T) {
	t.Setenv("KEY", "real-key")
	eachAPI(t, func(t *testing.T, api string) {
		for _, stream := range []bool{true, false} {
			forward := func(reply scripted.Reply, options ...scripted.Option) (*model.RawReply, error) {
				text := serve(t, scripted.Steps(reply), options...).Config(api) + "    api_key_env: KEY\n    price: {input: 1, output: 1}\n"
				return registry(t, text).Forward(t.Context(), "", secondStep(api, stream), nil)
			}
			raw, err := forward(scripted.Text("half").CutOff())
			incomplete, _ := errors.AsType[*model.Incomplete](err)
			require.NotNil(t, incomplete)
			assert.Nil(t, raw)
			assert.Equal(t, failure.Transient, failure.Of(err).Class)
			assert.Positive(t, incomplete.Usage.CostUsd)

			raw, err = forward(scripted.Text("ok"), scripted.RequireKey("other"))
			assert.Equal(t, failure.ModelAuth, failure.Of(err).Reason)
			assert.Equal(t, http.StatusUnauthorized, raw.Status)
			assert.Contains(t, string(raw.Body), "Incorrect API key provided: [hidden]")
		}
	})
}

func TestCountingTokensCostsNothing(t *testing.T) {
	for api, path := range map[string]string{
		config.AnthropicMessages: "/v1/messages/count_tokens?beta=true", config.OpenAIResponses: "/v1/responses/input_tokens", config.Gemini: "/v1beta/models/m:countTokens",
	} {
		request := secondStep(api, false)
		request.Path = path
		raw, err := registry(t, serve(t, nil).Config(api)).Forward(t.Context(), "", request, nil)
		require.NoError(t, err)
		assert.Nil(t, raw.Reply)
		assert.Contains(t, string(raw.Body), "input_tokens")
	}
}

func TestForwardedClaudeRequestSuitsItsCloud(t *testing.T) {
	t.Setenv("KEY", "k")
	var got string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got = r.URL.RequestURI() + " " + string(body)
		_, _ = io.WriteString(w, `{"type":"message","content":[{"type":"text","text":"Hi."}],"stop_reason":"end_turn"}`)
	}))
	defer server.Close()
	for keys, want := range map[string]string{
		"provider: bedrock, region: r": `/model/claude-x/invoke {"max_tokens":9,"anthropic_beta":["a","b"],"anthropic_version":"bedrock-2023-05-31"}`,
		"provider: vertex, project: p": `/v1/projects/p/locations/global/publishers/anthropic/models/claude-x:rawPredict {"max_tokens":9,"anthropic_version":"vertex-2023-10-16"}`,
	} {
		r := registry(t, fmt.Sprintf("models: {default: {%s, base_url: '%s', model: claude-x, api_key_env: KEY}}", keys, server.URL))
		request := model.RawRequest{Path: "/v1/messages?beta=true", Header: http.Header{"Anthropic-Beta": {"a,b"}}, Body: []byte(`{"model":"m","max_tokens":9}`)}
		raw, err := r.Forward(t.Context(), "", request, nil)
		require.NoError(t, err)
		assert.Equal(t, []string{want, "Hi."}, []string{got, raw.Reply.Message.Text})
	}
}

func TestErrorsAreWrittenInTheAgentsProtocol(t *testing.T) {
	for api, want := range map[string]string{
		config.AnthropicMessages: `{"type":"error","error":{"type":"rate_limit_error","message":"\"Wait\""}}`,
		config.OpenAIChat:        `{"error":{"type":"rate_limit_error","message":"\"Wait\"","param":null,"code":null}}`,
		config.Gemini:            `{"error":{"code":429,"status":"RESOURCE_EXHAUSTED","message":"\"Wait\""}}`,
	} {
		response := httptest.NewRecorder()
		model.WriteError(response, secondSteps[api].path, http.StatusTooManyRequests, `"Wait"`)
		assert.JSONEq(t, want, response.Body.String())
	}
}
