package model_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/model"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

var (
	tools = []*harnessv1.ToolSpec{{Name: "read", Description: "Reads a \"file\".", Parameters: `{"type":"object"}`}, {Name: "mcp__docs__pages.search"}}
	png   = &harnessv1.Image{MediaType: "image/jpeg", Data: []byte("\x89PNG\r\n\x1a\n....")}
)

func eachAPI(t *testing.T, test func(t *testing.T, api string)) {
	for _, api := range []string{config.OpenAIChat, config.OpenAIResponses, config.AnthropicMessages, config.Gemini} {
		t.Run(api, func(t *testing.T) { test(t, api) })
	}
}

func serve(t testing.TB, script scripted.Script, options ...scripted.Option) *scripted.Server {
	server, err := scripted.Start(script, options...)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server
}

func registry(t testing.TB, text string) *model.Registry {
	cfg, err := config.Parse("harness.yaml", []byte(text))
	require.NoError(t, err)
	r := model.NewRegistry(cfg)
	t.Cleanup(r.Close)
	return r
}

func converse(t require.TestingT, r *model.Registry, history ...*harnessv1.Message) *model.Conversation {
	settings, err := r.Settings("default")
	require.NoError(t, err)
	c, err := r.NewConversation(settings, "You are the coder.", tools, "task-1")
	require.NoError(t, err)
	c.Append(history...)
	return c
}

func user(text string) *harnessv1.Message {
	return &harnessv1.Message{Role: harnessv1.Role_ROLE_USER, Text: text}
}

func result(id, text string, images ...*harnessv1.Image) *harnessv1.Message {
	return &harnessv1.Message{Role: harnessv1.Role_ROLE_TOOL, ToolUseId: id, Text: text, Images: images}
}

// work takes so many steps, answering every call, and returns the history.
func work(t *testing.T, c *model.Conversation, steps int, history ...*harnessv1.Message) []*harnessv1.Message {
	for range steps {
		reply, err := c.Ask(t.Context(), nil)
		require.NoError(t, err)
		added := []*harnessv1.Message{reply.Message}
		for _, use := range reply.Message.ToolUses {
			added = append(added, result(use.Id, "résultat \x00\xff", png))
		}
		c.Append(added...)
		history = append(history, added...)
	}
	return history
}

var thoughtfulCall = scripted.Steps(scripted.Call("read", scripted.Args{"path": "a"}).And("read", "{").Saying("Looking.").Thought("Hmm <a>."))

func TestReplyArrivesWholeAndPriced(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		server := serve(t, func(r *scripted.Request) scripted.Reply {
			reply := scripted.Call("read", scripted.Args{"path": "文件.txt"}).And(r.Tools[1], "").Saying("看一看 now").Thought("plan")
			reply.Usage = &scripted.Usage{Input: 1000, Output: 100, CacheRead: 10_000}
			return reply
		})
		c := converse(t, registry(t, server.Config(api)+"    price: {input: 3, output: 15, cache_read: 0.3}\n"), user("go"))
		var text, reasoning string
		reply, err := c.Ask(t.Context(), func(t, r string) { text, reasoning = text+t, reasoning+r })
		require.NoError(t, err)

		assert.Equal(t, []string{"看一看 now", "plan", "看一看 now", "plan"}, []string{text, reasoning, reply.Message.Text, reply.Message.Reasoning})
		assert.Equal(t, harnessv1.StopReason_STOP_REASON_TOOL_USE, reply.StopReason)
		assert.Equal(t, []string{`call_0_0 read {"path":"文件.txt"}`, "call_0_1 mcp__docs__pages.search {}"}, calls(reply))
		u := reply.Usage
		assert.Equal(t, []int64{1000, 100, 10_000, 1}, []int64{u.InputTokens, u.OutputTokens, u.CacheReadTokens, u.Steps})
		assert.InDelta(t, 0.003+0.0015+0.003, u.CostUsd, 1e-12)
		assert.False(t, u.Unpriced)
	})
}

func calls(reply *harnessv1.ModelReply) (list []string) {
	for _, use := range reply.Message.ToolUses {
		list = append(list, use.Id+" "+use.Name+" "+use.Arguments)
	}
	return list
}

func TestRequestsOnlyGrowAndSurviveARebuild(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		var seen scripted.Recorder
		r := registry(t, serve(t, thoughtfulCall, scripted.Record(&seen)).Config(api))
		c := converse(t, r, user("go"))
		history := work(t, c, 4, user("go"))

		requests := seen.Requests()
		for i, later := range requests[1:] {
			assert.True(t, bytes.HasPrefix(later.Body, bytes.TrimSuffix(requests[i].Body, []byte("]}"))), "request %d", i+1)
			assert.Equal(t, "Hmm <a>.", later.Messages[1].Thinking)
			assert.Equal(t, 1, min(later.Last().Images, 1))
		}
		rebuilt := converse(t, r, history...)
		assert.Equal(t, string(c.Request()), string(rebuilt.Request()))
		work(t, rebuilt, 1)
		assert.Equal(t, string(c.Request()), string(seen.Requests()[4].Body))
	})
}

func TestThinkingMustGoWhenItsPrefixChanges(t *testing.T) {
	r := registry(t, serve(t, thoughtfulCall).Config(config.AnthropicMessages))
	history := work(t, converse(t, r, user("go")), 2, user("a summary"))

	_, err := converse(t, r, history...).Ask(t.Context(), nil)
	require.ErrorContains(t, err, "invalid signature")
	assert.Equal(t, failure.ModelRejected, failure.Of(err).Reason)

	c := converse(t, r)
	for _, msg := range history {
		c.Append(model.WithoutReasoning(msg))
	}
	work(t, c, 2)
	assert.NotNil(t, history[1].ProviderData, "the original is left alone")
}

func TestSessionCanChangeProvider(t *testing.T) {
	server := serve(t, func(r *scripted.Request) scripted.Reply {
		reply := scripted.Call("read", "{}").And("read", "{}").Thought("so")
		if r.API != scripted.Messages {
			reply.Calls[0].ID, reply.Calls[1].ID = "functions.read:0", strings.Repeat("x", 60)
		}
		return reply
	})
	history := []*harnessv1.Message{user("go")}
	for _, api := range []string{scripted.Chat, scripted.Messages, scripted.Responses, scripted.Gemini, scripted.Chat, scripted.Responses, scripted.Messages, scripted.Gemini} {
		history = work(t, converse(t, registry(t, server.Config(api)), history...), 2, history...)
	}
	assert.Len(t, history, 1+16*3)
}

func TestAnyHistoryMakesARequestThatProvidersAccept(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"", " \n", "\xff\x00", `{"a":1}`, `[1]`, `{"a":`, "\u2028"}))
	id := rapid.SampledFrom([]string{"", "a", "b", "call_0", "functions.add:0", strings.Repeat("i", 70)})
	message := rapid.Custom(func(t *rapid.T) *harnessv1.Message {
		m := &harnessv1.Message{Role: harnessv1.Role(rapid.Int32Range(1, 3).Draw(t, "role")), Text: text.Draw(t, "text"), ToolUseId: id.Draw(t, "answers")}
		m.Images = rapid.SampledFrom([][]*harnessv1.Image{nil, nil, {png}, {{Data: []byte("BM")}}}).Draw(t, "images")
		for range rapid.IntRange(0, 3).Draw(t, "calls") {
			m.ToolUses = append(m.ToolUses, &harnessv1.ToolUse{Id: id.Draw(t, "id"), Name: text.Draw(t, "name"), Arguments: text.Draw(t, "arguments")})
		}
		return m
	})
	eachAPI(t, func(t *testing.T, api string) {
		r := registry(t, serve(t, scripted.Steps(scripted.Text("ok"))).Config(api))
		rapid.Check(t, func(t *rapid.T) {
			c := converse(t, r, user("go"))
			c.Append(rapid.SliceOfN(message, 0, 10).Draw(t, "history")...)
			require.True(t, json.Valid(c.Request()) && utf8.Valid(c.Request()))
			_, err := c.Ask(t.Context(), nil)
			require.NoError(t, err, "%s", c.Request())
		})
	})
}

func TestMessageBetweenCallAndResultWaitsForTheResult(t *testing.T) {
	var seen scripted.Recorder
	c := converse(t, registry(t, serve(t, thoughtfulCall, scripted.Record(&seen)).Config(scripted.Chat)), user("go"))
	reply, err := c.Ask(t.Context(), nil)
	require.NoError(t, err)
	c.Append(reply.Message, result("call_0_1", "second"), user("steer"), result("call_0_0", "first"))
	work(t, c, 1)
	var texts []string
	for _, m := range seen.Requests()[1].Messages {
		texts = append(texts, m.Text)
	}
	assert.Equal(t, []string{"go", "Looking.", "first", "second", "steer"}, texts)
}

func TestRequestSuitsItsProvider(t *testing.T) {
	t.Setenv("KEY", "k")
	turn := &harnessv1.Message{Role: harnessv1.Role_ROLE_ASSISTANT, ToolUses: []*harnessv1.ToolUse{{Id: "functions.read:0", Name: "read"}}}
	for _, c := range []struct{ model, has, lacks string }{
		{"api: openai-chat, model: gpt-5", `"max_completion_tokens":32000,"prompt_cache_key":"task-1"`, `"temperature"|"max_tokens"`},
		{"api: openai-responses, model: gpt-5, reasoning: high", `"store":false.*encrypted_content.*"effort":"high".*"prompt_cache_key"`, "temperature"},
		{"api: anthropic-messages, model: claude-sonnet-4-6, reasoning: low", `^\{"model":"[^"]*","stream":true,"cache_control".*"adaptive".*"effort":"low"`, "budget_tokens"},
		{"api: anthropic-messages, model: claude-haiku-4-5, reasoning: low", `"budget_tokens":2048`, "adaptive"},
		{"base_url: 'http://localhost/v1', model: qwen, temperature: 0", `include_usage.*"max_tokens":16384,"temperature":0.*data:image/png;base64`, "prompt_cache_key"},
		{"base_url: 'http://localhost/v1', model: qwen, images: false", "cannot see images", "image_url"},
		{"base_url: 'https://api.mistral.ai/v1', model: devstral", `"tool_call_id":"[0-9a-f]{9}"`, "stream_options"},
		{"base_url: 'https://api.deepseek.com/v1', model: deepseek-chat", `"reasoning_content":""`, "functions.read"},
		{"base_url: 'http://localhost/v1', model: kimi-k2", `"tool_call_id":"functions.read:0"`, "reasoning_content"},
		{"base_url: 'https://openrouter.ai/api/v1', model: anthropic/claude-sonnet-4.6", "cache_control", "functions.read"},
	} {
		r := registry(t, fmt.Sprintf("models: {default: {api_key_env: KEY, %s}}", c.model))
		request := string(converse(t, r, user("go"), turn, result("functions.read:0", "", png)).Request())
		assert.Regexp(t, c.has, request, c.model)
		assert.NotRegexp(t, c.lacks, request, c.model)
	}
}

func TestEstimateSuitsEnglishAndChinese(t *testing.T) {
	assert.InDelta(t, 1000, model.EstimateTokens(user(strings.Repeat("word", 1000))), 10)
	assert.InDelta(t, 1000, model.EstimateTokens(user(strings.Repeat("字", 1000))), 10)
}
