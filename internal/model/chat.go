package model

import (
	"regexp"
	"strings"

	"github.com/segmentio/encoding/json"

	"github.com/piharness/pi-harness/internal/core/config"
)

// chat is OpenAI's chat completions, and the many servers that follow it.
type chat struct{}

// chatReplay is what a chat reply needs back beside its text and calls.
type chatReplay struct {
	// Field is the name that the server gave its reasoning text.
	Field string `json:"field,omitempty"`
	// Details is OpenRouter's reasoning_details.
	Details json.RawMessage `json:"details,omitempty"`
	// Extras holds Gemini's extra_content, by the position of its call.
	Extras map[int]json.RawMessage `json:"extras,omitempty"`
}

var openAIReasoner = regexp.MustCompile(`^(o\d|gpt-[5-9])`)

func (chat) path(base string) string { return withSuffix(base, "/chat/completions") }

func (chat) ids(e *endpoint) idRule {
	switch {
	case e.serves("mistral", "devstral", "codestral", "magistral", "ministral"):
		return idRule{unique: true, valid: func(id string) bool { return len(id) == 9 && plain(id, 9) && !strings.ContainsAny(id, "_-") }}
	case e.serves("kimi"):
		// Kimi reads its own ids, such as functions.read:0, as part of the prompt.
		return idRule{valid: func(id string) bool { return id != "" }}
	default:
		return idRule{unique: e.serves("claude"), valid: func(id string) bool { return plain(id, 40) }}
	}
}

func (chat) head(w *buffer, e *endpoint, p preamble) {
	s := p.settings
	w.raw(`{"model":`).str(e.wireModel()).raw(`,"stream":true`)
	// Mistral refuses the option and reports usage anyway.
	if !e.serves("api.mistral.ai") {
		w.raw(`,"stream_options":{"include_usage":true}`)
	}
	if e.serves("api.openai.com", "openai.azure.com") || e.Provider == config.Azure || openAIReasoner.MatchString(s.Model) {
		w.raw(`,"max_completion_tokens":`).int(s.MaxOutputTokens)
	} else {
		w.raw(`,"max_tokens":`).int(s.MaxOutputTokens)
	}
	w.temperature(s)
	if s.Reasoning != "" {
		w.raw(`,"reasoning_effort":`).str(s.Reasoning)
	}
	if p.cacheKey != "" && e.serves("api.openai.com", "openrouter.ai") {
		w.raw(`,"prompt_cache_key":`).str(p.cacheKey)
	}
	if e.serves("openrouter.ai") && e.serves("claude") {
		w.raw(cacheMark)
	}
	if len(p.tools) > 0 {
		w.raw(`,"tools":[`)
		for _, t := range p.tools {
			w.item(`{"type":"function","function":{"name":`).str(t.name).raw(`,"description":`).str(t.description).raw(`,"parameters":`).raw(t.parameters).raw(`}}`)
		}
		w.raw(`]`)
	}
	w.raw(`,"messages":[`)
	if !blank(p.system) {
		w.item(`{"role":"system","content":`).str(p.system).raw(`}`)
	}
}

func (chat) user(w *buffer, text string, images []image) {
	if len(images) == 0 {
		w.item(`{"role":"user","content":`).str(text).raw(`}`)
		return
	}
	w.item(`{"role":"user","content":[{"type":"text","text":`).str(text).raw(`}`)
	for _, i := range images {
		w.item(`{"type":"image_url","image_url":{"url":`).dataURL(i).raw(`}}`)
	}
	w.raw(`]}`)
}

func (chat) assistant(w *buffer, e *endpoint, t turn) {
	var replay chatReplay
	if len(t.replay) > 0 && json.Unmarshal(t.replay, &replay) != nil {
		replay = chatReplay{}
	}
	w.item(`{"role":"assistant","content":`)
	if blank(t.text) {
		w.raw(`null`)
	} else {
		w.str(t.text)
	}
	switch {
	case len(replay.Details) > 0:
		w.raw(`,"reasoning_details":`).raw(string(replay.Details))
	case replay.Field == "reasoning" || replay.Field == "reasoning_content":
		w.raw(`,`).str(replay.Field).raw(`:`).str(t.reasoning)
	case e.serves("api.deepseek.com", "deepseek-v4"), len(t.calls) > 0 && e.serves("api.moonshot."):
		// They want the field even when the reasoning is gone: DeepSeek on every turn, and Kimi on those with calls.
		w.raw(`,"reasoning_content":""`)
	}
	if len(t.calls) > 0 {
		w.raw(`,"tool_calls":[`)
		for i, c := range t.calls {
			w.item(`{"id":`).str(c.id).raw(`,"type":"function","function":{"name":`).str(c.name).raw(`,"arguments":`).str(c.arguments).raw(`}`)
			if extra := replay.Extras[i]; len(extra) > 0 {
				w.raw(`,"extra_content":`).raw(string(extra))
			} else if i == 0 && (e.serves(geminiHost) || e.Provider == config.Vertex && e.serves("gemini")) {
				// Gemini's stand-in for the signature of a call that it did not make, or whose signature was dropped.
				w.raw(`,"extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}`)
			}
			w.raw(`}`)
		}
		w.raw(`]`)
	}
	w.raw(`}`)
}

func (c chat) results(w *buffer, results []result) {
	var images []image
	for _, r := range results {
		w.item(`{"role":"tool","tool_call_id":`).str(r.id).raw(`,"content":`).str(r.text).raw(`}`)
		images = append(images, r.images...)
	}
	// A tool message can hold only text.
	if len(images) > 0 {
		c.user(w, "The images from the tool results above:", images)
	}
}

func (chat) decoder() decoder { return &chatDecoder{} }
