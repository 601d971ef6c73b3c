package model

import (
	"regexp"
	"strings"

	"github.com/piharness/pi-harness/internal/core/config"
)

// anthropic is Anthropic's Messages API.
type anthropic struct{}

// Models before Claude 4.6 think within a budget. Later ones take an effort.
var (
	budgetedThinker = regexp.MustCompile(`claude-(3|\w+-4(-[015]\b|[-@]20|$))`)
	thinkingBudgets = map[string]int64{"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 30000}
)

const cacheMark = `,"cache_control":{"type":"ephemeral"}`

// marksLastBlock reports whether the cache mark has to go in the newest block, as on Bedrock and Vertex.
func (e *endpoint) marksLastBlock() bool {
	return e.API == config.AnthropicMessages && (e.Provider == config.Bedrock || e.Provider == config.Vertex || e.cacheInBlocks)
}

func (anthropic) path(base string) string {
	return strings.TrimSuffix(strings.TrimSuffix(base, "/messages"), "/v1") + "/v1/messages"
}

func (anthropic) ids(*endpoint) idRule {
	return idRule{unique: true, valid: func(id string) bool { return plain(id, 64) }}
}

func (anthropic) head(w *buffer, e *endpoint, p preamble) {
	s := p.settings
	switch {
	case e.invokesBedrock():
		w.raw(`{"anthropic_version":"bedrock-2023-05-31"`)
	case e.Provider == config.Vertex:
		w.raw(`{"anthropic_version":"vertex-2023-10-16","stream":true`)
	default:
		w.raw(`{"model":`).str(s.Model).raw(`,"stream":true`)
	}
	// At the top level, cache_control marks the newest block without changing any message.
	if !e.marksLastBlock() {
		w.raw(cacheMark)
	}
	w.raw(`,"max_tokens":`).int(s.MaxOutputTokens)
	w.temperature(s)
	switch {
	case s.Reasoning == "":
	case s.Reasoning == "none":
		w.raw(`,"thinking":{"type":"disabled"}`)
	case budgetedThinker.MatchString(s.Model):
		w.raw(`,"thinking":{"type":"enabled","budget_tokens":`).int(max(min(thinkingBudgets[s.Reasoning], s.MaxOutputTokens*3/4), 1024)).raw(`}`)
	default:
		w.raw(`,"thinking":{"type":"adaptive"},"output_config":{"effort":`).str(strings.Replace(s.Reasoning, "minimal", "low", 1)).raw(`}`)
	}
	if len(p.tools) > 0 {
		w.raw(`,"tools":[`)
		for _, t := range p.tools {
			w.item(`{"name":`).str(t.name).raw(`,"description":`).str(t.description).raw(`,"input_schema":`).raw(t.parameters).raw(`}`)
		}
		w.raw(`]`)
	}
	if !blank(p.system) {
		// This second mark lets sessions share their tools and prompt, and keeps them cached through a compaction.
		w.raw(`,"system":[{"type":"text","text":`).str(p.system).raw(`,"cache_control":{"type":"ephemeral"}}]`)
	}
	w.raw(`,"messages":[`)
}

func (a anthropic) user(w *buffer, text string, images []image) {
	w.item(`{"role":"user","content":`)
	a.blocks(w, text, images)
	w.raw(`}`)
}

func (anthropic) blocks(w *buffer, text string, images []image) {
	w.raw(`[{"type":"text","text":`).str(text).raw(`}`)
	for _, i := range images {
		w.item(`{"type":"image","source":{"type":"base64","media_type":`).str(i.mediaType).raw(`,"data":"`).base64(i.data).raw(`"}}`)
	}
	w.raw(`]`)
}

func (anthropic) assistant(w *buffer, _ *endpoint, t turn) {
	w.item(`{"role":"assistant","content":[`)
	for _, p := range t.parts() {
		switch {
		case p.Raw != nil:
			w.item(string(p.Raw))
		case p.Call:
			w.item(`{"type":"tool_use","id":`).str(p.call.id).raw(`,"name":`).str(p.call.name).raw(`,"input":`).raw(p.call.arguments).raw(`}`)
		case !blank(p.text):
			w.item(`{"type":"text","text":`).str(p.text).raw(`}`)
		}
	}
	w.raw(`]}`)
}

func (a anthropic) results(w *buffer, results []result) {
	w.item(`{"role":"user","content":[`)
	for _, r := range results {
		w.item(`{"type":"tool_result","tool_use_id":`).str(r.id).raw(`,"content":`)
		// An error result may hold only text.
		if len(r.images) == 0 || r.isError {
			w.str(r.text)
		} else {
			a.blocks(w, r.text, r.images)
		}
		if r.isError {
			w.raw(`,"is_error":true`)
		}
		w.raw(`}`)
	}
	w.raw(`]}`)
}

func (anthropic) decoder() decoder { return &anthropicDecoder{byIndex: map[int]*anthropicBlock{}} }
