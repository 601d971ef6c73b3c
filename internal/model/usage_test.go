package model_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/model"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func incompleteOf(ctx context.Context, t *testing.T, c *model.Conversation, onDelta func(string, string)) *model.Incomplete {
	t.Helper()
	_, err := c.Ask(ctx, onDelta)
	require.Error(t, err)
	incomplete, _ := errors.AsType[*model.Incomplete](err)
	return incomplete
}

func TestARequestThatGivesNoReplyIsCountedByEstimate(t *testing.T) {
	long := strings.Repeat("word", 1000)
	eachAPI(t, func(t *testing.T, api string) {
		with := func(reply scripted.Reply) *model.Conversation {
			return converse(t, registry(t, serve(t, scripted.Steps(reply)).Config(api)+"    price: {input: 1, output: 1}\n"), user(long))
		}
		for _, reply := range []scripted.Reply{scripted.Text(long).CutOff(), scripted.Bash(long).Failing("boom"), scripted.Text("").Thought(long).CutOff()} {
			u := incompleteOf(t.Context(), t, with(reply), nil).Usage
			assert.InEpsilon(t, 1000, u.InputTokens, 0.1)
			assert.InEpsilon(t, 1000, u.OutputTokens, 0.1)
			assert.InEpsilon(t, 0.002, u.CostUsd, 0.1)
			assert.Equal(t, []int64{1, 0}, []int64{u.EstimatedRequests, u.Steps})
		}

		ctx, cancel := context.WithCancel(t.Context())
		cancelled := incompleteOf(ctx, t, with(scripted.Text(long).Paced(time.Millisecond)), func(string, string) { cancel() })
		assert.ErrorIs(t, cancelled, context.Canceled)
		assert.True(t, strings.HasPrefix(cancelled.Text, "wordword"), cancelled.Text)

		assert.Nil(t, incompleteOf(t.Context(), t, with(scripted.HTTPError(503, "busy")), nil), "a provider does not bill what it turns away")
	})
}

func TestOnlyARequestThatArrivedIsCounted(t *testing.T) {
	closed := serve(t, nil)
	closed.Close()
	assert.Nil(t, incompleteOf(t.Context(), t, converse(t, registry(t, closed.Config(scripted.Chat)), user("go")), nil))
	assert.Nil(t, incompleteOf(t.Context(), t, against(t, config.OpenAIChat, "", answering(events(`{"error":{"message":"overloaded"}}`))), nil))

	dropped := against(t, config.OpenAIChat, "", func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		panic(http.ErrAbortHandler)
	})
	dropped.Cached = 5
	u := incompleteOf(t.Context(), t, dropped, nil).Usage
	assert.Positive(t, u.InputTokens)
	assert.EqualValues(t, 5, u.CacheReadTokens)
}

func TestALongPromptPaysItsSurchargeOnTheWholeRequest(t *testing.T) {
	for prompt, want := range map[int]float64{1000: 0.001 + 0.001, 1001: 0.002002 + 0.0015} {
		text := serve(t, scripted.Steps(scripted.Text("ok").Using(prompt, 100))).Config(scripted.Chat) +
			"    price: {input: 1, output: 10, long_context: {above: 1000, input_factor: 2, output_factor: 1.5}}\n"
		reply, err := converse(t, registry(t, text), user("go")).Ask(t.Context(), nil)
		require.NoError(t, err)
		assert.InDelta(t, want, reply.Usage.CostUsd, 1e-12)
		assert.Zero(t, reply.Usage.EstimatedRequests)
	}
}

func TestAnAssumedPriceIsLabelled(t *testing.T) {
	text := strings.Replace(serve(t, scripted.Steps(scripted.Text("ok"))).Config(scripted.Messages), "model: scripted", "model: claude-next-99", 1)
	reply, err := converse(t, registry(t, text), user("go")).Ask(t.Context(), nil)
	require.NoError(t, err)
	assert.Positive(t, reply.Usage.CostUsd)
	assert.EqualValues(t, 1, reply.Usage.EstimatedRequests)
}

func TestOddEndingsAreToldApart(t *testing.T) {
	const (
		end       = harnessv1.StopReason_STOP_REASON_END
		malformed = harnessv1.StopReason_STOP_REASON_MALFORMED_CALL
		refusal   = harnessv1.StopReason_STOP_REASON_REFUSAL
	)
	text := `{"choices":[{"delta":{"content":"ok"}}]}`
	finish := func(reason string) string { return events(text, `{"choices":[{"delta":{},`+reason+`}]}`) }
	for _, c := range []struct {
		api, body string
		stop      harnessv1.StopReason
		details   string
	}{
		{config.OpenAIChat, events(text, `{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":1}}`, "[DONE]"), end, ""},
		{config.OpenAIChat, events(text, `{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":16384}}`, "[DONE]"), harnessv1.StopReason_STOP_REASON_LENGTH, ""},
		{config.OpenAIChat, finish(`"finish_reason":"function_call_filter: MALFORMED_FUNCTION_CALL"`), malformed, ""},
		{config.OpenAIChat, finish(`"finish_reason":"error","native_finish_reason":"MALFORMED_FUNCTION_CALL"`), malformed, ""},
		{config.OpenAIChat, finish(`"finish_reason":"tool_calls"`), malformed, ""},
		{config.OpenAIChat, finish(`"finish_reason":"content_filter: RECITATION"`), refusal, "content_filter: RECITATION"},
		{config.AnthropicMessages, events(`{"type":"message_delta","delta":{"stop_reason":"refusal","stop_details":{"type":"refusal","category":"cyber","explanation":"No."}}}`,
			`{"type":"message_stop"}`), refusal, "cyber: No."},
	} {
		reply, err := against(t, c.api, "", answering(c.body)).Ask(t.Context(), nil)
		require.NoError(t, err, c.body)
		assert.Equal(t, c.stop, reply.StopReason, c.body)
		assert.Equal(t, c.details, reply.StopDetails, c.body)
	}
	policy := events(`{"type":"response.failed","response":{"error":{"code":"cyber_policy","message":"no"}}}`)
	assert.Equal(t, failure.ModelRefused, failureOf(t, against(t, config.OpenAIResponses, "", answering(policy))).Reason)
}
