package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/segmentio/encoding/json"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

type chatChunk struct {
	ID      string          `json:"id"`
	Model   string          `json:"model"`
	Object  string          `json:"object"`
	Error   json.RawMessage `json:"error"`
	Usage   *chatUsage      `json:"usage"`
	Choices []struct {
		Delta chatDelta `json:"delta"`
		// Message takes the place of Delta when a server does not stream.
		Message      *chatDelta `json:"message"`
		FinishReason string     `json:"finish_reason"`
		// NativeReason is the upstream provider's own, from OpenRouter.
		NativeReason string          `json:"native_finish_reason"`
		Error        json.RawMessage `json:"error"`
	} `json:"choices"`
}

type chatDelta struct {
	// Content is a string, or from Mistral's reasoning models a list of blocks.
	Content          any              `json:"content"`
	Refusal          string           `json:"refusal"`
	Reasoning        string           `json:"reasoning"`
	ReasoningContent *string          `json:"reasoning_content"`
	ReasoningDetails []map[string]any `json:"reasoning_details"`
	ToolCalls        []chatCallDelta  `json:"tool_calls"`
}

type chatCallDelta struct {
	Index    *int   `json:"index"`
	ID       string `json:"id"`
	Function struct {
		Name string `json:"name"`
		// Arguments is JSON in a string, or from some servers the JSON itself.
		Arguments json.RawMessage `json:"arguments"`
	} `json:"function"`
	Extra json.RawMessage `json:"extra_content"`
}

type chatUsage struct {
	Prompt     int64        `json:"prompt_tokens"`
	Completion int64        `json:"completion_tokens"`
	Total      int64        `json:"total_tokens"`
	CacheHit   int64        `json:"prompt_cache_hit_tokens"`
	Details    cacheDetails `json:"prompt_tokens_details"`
}

// cacheDetails are the parts of an OpenAI input count that the cache served or stored.
type cacheDetails struct {
	Read  int64 `json:"cached_tokens"`
	Write int64 `json:"cache_write_tokens"`
}

func (c cacheDetails) usage(input, output int64) *harnessv1.Usage {
	return &harnessv1.Usage{InputTokens: input - c.Read - c.Write, OutputTokens: output, CacheReadTokens: c.Read, CacheWriteTokens: c.Write}
}

type chatCall struct {
	index     *int
	id, name  string
	arguments []byte
	extra     json.RawMessage
}

type chatDecoder struct {
	text, reasoning strings.Builder
	reasoningField  string
	details         []*reasoningDetail
	calls           []*chatCall
	finish          string
	response        Response
	refused, done   bool
	usage           *harnessv1.Usage
}

func present(raw json.RawMessage) bool { return len(raw) > 0 && string(raw) != "null" }

func (d *chatDecoder) event(data []byte, onDelta func(text, reasoning string)) (bool, error) {
	if string(data) == "[DONE]" {
		d.done = true
		return true, nil
	}
	var chunk chatChunk
	if err := json.Unmarshal(data, &chunk); err != nil {
		return false, fmt.Errorf("malformed event: %w", err)
	}
	if present(chunk.Error) || chunk.Object == "error" {
		return false, parseError(0, data)
	}
	d.response = cmp.Or(d.response, Response{chunk.ID, chunk.Model})
	if u := chunk.Usage; u != nil && u.Prompt+u.Completion > 0 {
		u.Details.Read = max(u.Details.Read, u.CacheHit)
		// xAI and Gemini count reasoning in the total alone.
		d.usage = u.Details.usage(u.Prompt, max(u.Completion, u.Total-u.Prompt))
	}
	if len(chunk.Choices) == 0 {
		return false, nil
	}
	choice := &chunk.Choices[0]
	if present(choice.Error) {
		return false, parseError(0, choice.Error)
	}
	d.finish = cmp.Or(choice.FinishReason, d.finish)
	if native := choice.NativeReason; native != "" && (meansMalformed(native) || meansRefusal(native)) {
		d.finish = native
	}
	switch d.finish {
	case "error", "network_error", "abort", "insufficient_system_resource", "model_context_window_exceeded":
		return false, &providerError{message: "the reply stopped with " + d.finish}
	}
	delta := &choice.Delta
	if choice.Message != nil && chunk.Object != "chat.completion.chunk" {
		delta = choice.Message
	}
	d.add(delta, onDelta)
	return false, nil
}

func (d *chatDecoder) whole(body []byte) error {
	_, err := d.event(body, ignoreDeltas)
	d.done = true
	return err
}

func (d *chatDecoder) add(delta *chatDelta, onDelta func(text, reasoning string)) {
	text, reasoning := blockText(delta.Content)
	text += delta.Refusal
	d.refused = d.refused || delta.Refusal != ""
	switch content := delta.ReasoningContent; {
	case content != nil && (*content != "" || delta.Reasoning == ""):
		reasoning, d.reasoningField = reasoning+*content, "reasoning_content"
	case delta.Reasoning != "":
		reasoning, d.reasoningField = delta.Reasoning, "reasoning"
	}
	d.text.WriteString(text)
	d.reasoning.WriteString(reasoning)
	onDelta(text, reasoning)
	for _, detail := range delta.ReasoningDetails {
		d.addDetail(detail)
	}
	for i := range delta.ToolCalls {
		d.addCall(&delta.ToolCalls[i])
	}
}

func blockText(content any) (text, reasoning string) {
	switch c := content.(type) {
	case string:
		return c, ""
	case []any:
		for _, block := range c {
			t, r := blockText(block)
			text, reasoning = text+t, reasoning+r
		}
	case map[string]any:
		text, _ = c["text"].(string)
		reasoning, _ = blockText(c["thinking"])
	}
	return text, reasoning
}

// addCall joins a fragment to the newest call of its index, unless it begins another. Indexes may be
// missing or all zero, and ids missing, repeated or all the same.
func (d *chatDecoder) addCall(f *chatCallDelta) {
	arguments := string(f.Function.Arguments)
	if !present(f.Function.Arguments) {
		arguments = ""
	} else if arguments[0] == '"' {
		_ = json.Unmarshal(f.Function.Arguments, &arguments)
	}
	var c *chatCall
	for _, earlier := range slices.Backward(d.calls) {
		if (f.Index == nil || earlier.index == nil || *earlier.index == *f.Index) && (f.ID == "" || earlier.id == "" || earlier.id == f.ID) {
			c = earlier
			break
		}
	}
	if name := f.Function.Name; c != nil && name != "" && json.Valid(c.arguments) && (name != c.name || !blank(arguments)) {
		c = nil
	}
	if c == nil {
		if f.Function.Name == "" && f.ID == "" && arguments == "" {
			return
		}
		c = &chatCall{index: f.Index}
		d.calls = append(d.calls, c)
	}
	c.id, c.name = cmp.Or(c.id, f.ID), cmp.Or(c.name, f.Function.Name)
	c.arguments = append(c.arguments, arguments...)
	if present(f.Extra) {
		c.extra = f.Extra
	}
}

// A reasoningDetail is one of OpenRouter's reasoning blocks, whose text comes in fragments.
type reasoningDetail struct {
	fields map[string]any
	text   strings.Builder
}

var detailTextField = map[string]string{"reasoning.text": "text", "reasoning.summary": "summary"}

func (d *chatDecoder) addDetail(fragment map[string]any) {
	kind, _ := fragment["type"].(string)
	index, _ := fragment["index"].(float64)
	field := detailTextField[kind]
	var detail *reasoningDetail
	if n := len(d.details); n > 0 && field != "" {
		last := d.details[n-1]
		if lastIndex, _ := last.fields["index"].(float64); last.fields["type"] == kind && lastIndex == index {
			detail = last
		}
	}
	if detail == nil {
		detail = &reasoningDetail{fields: map[string]any{}}
		d.details = append(d.details, detail)
	}
	for key, value := range fragment {
		if value != nil && value != "" {
			detail.fields[key] = value
		}
	}
	if field != "" {
		text, _ := fragment[field].(string)
		detail.text.WriteString(text)
		detail.fields[field] = detail.text.String()
	}
}

func (d *chatDecoder) progress() progress {
	p := progress{text: d.text.String(), output: textTokens(d.text.String()) + textTokens(d.reasoning.String()), usage: d.usage}
	for _, c := range d.calls {
		p.output += textTokens(c.name) + textTokens(string(c.arguments))
	}
	return p
}

// Gemini gives its own finish reasons, alone or after a prefix, as in "content_filter: RECITATION".
var (
	meansMalformed = anyOf(`malformed`, `unexpected_tool_call`)
	meansRefusal   = anyOf(`content_filter`, `refusal`, `safety`, `prohibited_content`, `blocklist`, `recitation`, `spii`, `sensitive`, `guardrail`)
)

func (d *chatDecoder) stopReason() (stop harnessv1.StopReason, details string) {
	switch finish := strings.ToLower(d.finish); {
	case d.refused:
		return stopRefusal, ""
	case finish == "":
		return stopUnknown, ""
	case finish == "stop":
		return stopEnd, ""
	case finish == "tool_calls" || finish == "function_call":
		return stopToolUse, ""
	case finish == "length" || finish == "model_length" || finish == "max_tokens":
		return stopLength, ""
	case meansMalformed(finish):
		return stopMalformed, ""
	case meansRefusal(finish):
		return stopRefusal, d.finish
	}
	return stopEnd, ""
}

func (d *chatDecoder) reply() *decoded {
	// Snowflake gives no finish reason, but a stream that was cut short has neither usage nor [DONE].
	if d.finish == "" && (!d.done || d.usage == nil) {
		return nil
	}
	r := &decoded{text: d.text.String(), reasoning: d.reasoning.String(), usage: d.usage, response: d.response}
	r.stop, r.stopDetails = d.stopReason()
	replay := chatReplay{Field: d.reasoningField, Extras: map[int]json.RawMessage{}}
	for i, c := range d.calls {
		r.calls = append(r.calls, &harnessv1.ToolUse{Id: c.id, Name: c.name, Arguments: string(c.arguments)})
		if c.extra != nil {
			replay.Extras[i] = c.extra
		}
	}
	if len(d.details) > 0 {
		details := make([]map[string]any, len(d.details))
		for i, detail := range d.details {
			details[i] = detail.fields
		}
		replay.Details = marshal(details)
	}
	if replay.Field != "" || replay.Details != nil || len(replay.Extras) > 0 {
		r.replay = marshal(replay)
	}
	return r
}
