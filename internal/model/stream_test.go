package model_test

import (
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
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// against is a conversation with a server of the test's own. keys adds to the model's configuration.
func against(t *testing.T, api, keys string, handler http.HandlerFunc) *model.Conversation {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return converse(t, registry(t, fmt.Sprintf("models: {default: {api: %s, base_url: '%s', model: m, %s}}", api, server.URL, keys)), user("go"))
}

func answering(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

func events(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

func callDelta(fragments string) string {
	return `{"choices":[{"delta":{"tool_calls":[` + fragments + `]}}]}`
}

const chatStop = `{"choices":[{"delta":{},"finish_reason":"stop"}]}`

func TestChatCallsAreAssembledWhateverTheServer(t *testing.T) {
	for name, c := range map[string]struct {
		body string
		want []string
	}{
		"every index is zero": {
			events(callDelta(`{"index":0,"id":"a","function":{"name":"f","arguments":"{}"}}`), callDelta(`{"index":0,"id":"b","function":{"name":"g","arguments":"{}"}}`), chatStop),
			[]string{"a f {}", "b g {}"},
		},
		"no index and no id": {
			events(callDelta(`{"function":{"name":"f","arguments":"{\"n\":1}"}},{"function":{"name":"f","arguments":"{\"n\":2}"}}`), chatStop),
			[]string{`call_0_0 f {"n":1}`, `call_0_1 f {"n":2}`},
		},
		"one id for every call": {
			events(callDelta(`{"index":0,"id":"a","function":{"name":"f","arguments":"{}"}},{"index":1,"id":"a","function":{"name":"f","arguments":"{}"}}`), chatStop),
			[]string{"a f {}", "call_0_1 f {}"},
		},
		"interleaved, from index 1, with id and name repeated or empty": {
			events(callDelta(`{"index":1,"id":"a","function":{"name":"f","arguments":"{\"n\""}},{"index":2,"id":"b","function":{"name":"g","arguments":null}}`),
				callDelta(`{"index":1,"id":"a","function":{"name":"f","arguments":":1}"}},{"index":2,"id":"","function":{"name":"","arguments":"{}"}}`),
				callDelta(`{"index":1,"function":{"name":"f","arguments":""}}`), chatStop, chatStop, "[DONE]"),
			[]string{`a f {"n":1}`, "b g {}"},
		},
		"arguments as an object": {
			events(callDelta(`{"id":"a","function":{"name":"f","arguments":{"n":1}}}`), chatStop), []string{`a f {"n":1}`},
		},
		"BOM, CRLF, comments, split data and no final blank line": {
			"\uFEFF: hello\r\n\r\ndata:{\"choices\":[]}\r\n\r\ndata:" + callDelta(`{"id":"a",`+"\r\ndata: "+`"function":{"name":"f"}}`) + "\r\nevent: x\r\n\r\ndata: " + chatStop,
			[]string{"a f {}"},
		},
		"not streamed": {
			"{\n" + `"choices":[{"message":{"tool_calls":[{"id":"a","function":{"name":"f","arguments":"{}"}}]},"finish_reason":"tool_calls"}]}`, []string{"a f {}"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			reply, err := against(t, config.OpenAIChat, "", answering(c.body)).Ask(t.Context(), nil)
			require.NoError(t, err)
			assert.Equal(t, c.want, calls(reply))
			assert.Equal(t, harnessv1.StopReason_STOP_REASON_TOOL_USE, reply.StopReason)
			assert.Positive(t, reply.Usage.InputTokens, "a server that reports no usage still counts towards limits")
			assert.True(t, reply.Usage.Unpriced)
		})
	}
}

func TestOpaqueDataGoesBackInPlace(t *testing.T) {
	item := func(json string) string { return `{"type":"response.output_item.done","item":` + json + `}` }
	block := func(i int, json string) string {
		return fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":%s}`, i, json)
	}
	for name, c := range map[string]struct{ api, body, want, not string }{
		"Gemini's signature": {config.OpenAIChat,
			events(callDelta(`{"id":"a","function":{"name":"f"},"extra_content":{"google":{"thought_signature":"S"}}}`), chatStop),
			`"extra_content":{"google":{"thought_signature":"S"}}`, "reasoning_content"},
		"empty reasoning": {config.OpenAIChat,
			events(`{"choices":[{"delta":{"reasoning_content":""}}]}`, callDelta(`{"id":"a","function":{"name":"f"}}`), chatStop),
			`"reasoning_content":""`, "extra_content"},
		"vLLM's reasoning": {config.OpenAIChat,
			events(`{"choices":[{"delta":{"reasoning":"hm","content":"ok"}}]}`, chatStop), `"reasoning":"hm"`, "reasoning_content"},
		"reasoning details in fragments": {config.OpenAIChat,
			events(`{"choices":[{"delta":{"reasoning_details":[{"type":"reasoning.text","text":"a","index":0},{"type":"reasoning.text","text":"b","index":0}]}}]}`,
				`{"choices":[{"delta":{"content":"ok","reasoning_details":[{"type":"reasoning.text","signature":"S","index":0}]}}]}`, chatStop),
			`"reasoning_details":[{"index":0,"signature":"S","text":"ab","type":"reasoning.text"}]`, "reasoning_content"},
		"thinking between text and a call": {config.AnthropicMessages,
			events(block(0, `{"type":"text","text":"one"}`), block(1, `{"type":"redacted_thinking","data":"D"}`), block(2, `{"type":"novel","x":1}`),
				block(3, `{"type":"tool_use","id":"a","name":"f","input":{}}`), block(4, `{"type":"text","text":"two"}`),
				`{"type":"message_delta","delta":{"stop_reason":"tool_use"}}`, `{"type":"message_stop"}`),
			`[{"type":"text","text":"one"},{"type":"redacted_thinking","data":"D"},{"type":"tool_use","id":"a","name":"f","input":{}},{"type":"text","text":"two"}]`, "novel"},
		"phase, and reasoning that nothing follows": {config.OpenAIResponses,
			events(item(`{"type":"message","id":"m","phase":"commentary","content":[{"text":"ok"}]}`), item(`{"type":"reasoning","id":"r","encrypted_content":"TRAILING"}`),
				`{"type":"response.incomplete","response":{}}`),
			`"content":"ok","phase":"commentary"}`, "TRAILING"},
	} {
		t.Run(name, func(t *testing.T) {
			conversation := against(t, c.api, "", answering(c.body))
			work(t, conversation, 1)
			assert.Contains(t, string(conversation.Request()), c.want)
			assert.NotContains(t, string(conversation.Request()), c.not)
		})
	}
}

func TestErrorInsideAStreamIsAnError(t *testing.T) {
	for _, c := range []struct{ api, body, reason string }{
		{config.OpenAIChat, events(chatStop, `{"error":{"code":502,"message":"upstream"}}`, "[DONE]"), failure.ModelUnavailable},
		{config.OpenAIChat, events(`{"choices":[{"delta":{},"finish_reason":"error"}]}`, "[DONE]"), failure.ModelUnavailable},
		{config.OpenAIChat, events(`{"choices":[{"delta":{"content":"half"}}]}`, "[DONE]"), failure.ModelUnavailable},
		{config.OpenAIChat, events(`{"choices":[{"delta":{"content":"half"}}]}`) + `data: {"choi`, failure.ModelUnavailable},
		{config.OpenAIChat, events(chatStop) + `[{"error":{"code":429,"message":"slow down"}}]`, failure.ModelRateLimited},
		{config.OpenAIChat, `error: {"code":400,"message":"the request exceeds the available context size"}` + "\n\n", failure.ContextOverflow},
		{config.OpenAIChat, events(`{"choices":[{"delta":{},"finish_reason":"length"}],"usage":{"prompt_tokens":127990}}`), failure.ContextOverflow},
		{config.OpenAIChat, "<html>Sign in</html>", failure.Configuration},
		{config.OpenAIChat, "", failure.ModelUnavailable},
		{config.OpenAIChat, "da", failure.ModelUnavailable},
		{config.AnthropicMessages, events(`{"type":"message_start"}`, `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`), failure.ModelUnavailable},
		{config.AnthropicMessages, events(`{"type":"message_delta","delta":{"stop_reason":"end_turn"}}`), failure.ModelUnavailable},
		{config.AnthropicMessages, events(`{"type":"message_delta","delta":{"stop_reason":"model_context_window_exceeded"}}`), failure.ContextOverflow},
		{config.OpenAIResponses, events(`{"type":"response.failed","response":{"error":{"code":"insufficient_quota","message":"no"}}}`), failure.ModelCredit},
		{config.OpenAIResponses, events(`{"type":"error","code":"context_length_exceeded","message":"no"}`), failure.ContextOverflow},
	} {
		_, err := against(t, c.api, "", answering(c.body)).Ask(t.Context(), nil)
		require.Error(t, err, c.body)
		assert.Equal(t, c.reason, failure.Of(err).Reason, "%s: %v", c.body, err)
	}
}
