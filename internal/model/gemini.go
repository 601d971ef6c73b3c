package model

import (
	"regexp"
	"strings"

	"github.com/piharness/pi-harness/internal/core/config"
)

const geminiHost = "generativelanguage.googleapis.com"

// gemini is Google's generateContent API.
type gemini struct{}

var geminiVersion = regexp.MustCompile(`/v\d\w*$`)

// path goes as far as the API's version. The model and the method follow it.
func (gemini) path(base string) string {
	base = strings.TrimSuffix(strings.TrimSuffix(base, "/chat/completions"), "/openai")
	if geminiVersion.MatchString(base) {
		return base
	}
	return base + "/v1beta"
}

func (gemini) ids(e *endpoint) idRule {
	// Vertex has refused ids, and pairs results with calls by their order.
	return idRule{omitted: e.Provider == config.Vertex, valid: func(id string) bool { return plain(id, 64) }}
}

func (gemini) head(w *buffer, _ *endpoint, p preamble) {
	s := p.settings
	w.raw(`{"generationConfig":{"maxOutputTokens":`).int(s.MaxOutputTokens)
	w.temperature(s)
	switch {
	case s.Reasoning == "":
	// Gemini 2 thinks within a budget. Later models take a level.
	case s.Reasoning == "none" || strings.Contains(s.Model, "gemini-2"):
		w.raw(`,"thinkingConfig":{"includeThoughts":true,"thinkingBudget":`).int(min(thinkingBudgets[s.Reasoning], 24576)).raw(`}`)
	case s.Reasoning == "xhigh", s.Reasoning == "max":
		w.raw(`,"thinkingConfig":{"includeThoughts":true,"thinkingLevel":"HIGH"}`)
	default:
		w.raw(`,"thinkingConfig":{"includeThoughts":true,"thinkingLevel":`).str(strings.ToUpper(s.Reasoning)).raw(`}`)
	}
	w.raw(`}`)
	if len(p.tools) > 0 {
		w.raw(`,"tools":[{"functionDeclarations":[`)
		for _, t := range p.tools {
			w.item(`{"name":`).str(t.name).raw(`,"description":`).str(t.description).raw(`,"parametersJsonSchema":`).raw(t.parameters).raw(`}`)
		}
		w.raw(`]}]`)
	}
	if !blank(p.system) {
		w.raw(`,"systemInstruction":{"parts":[{"text":`).str(p.system).raw(`}]}`)
	}
	w.raw(`,"contents":[`)
}

func (gemini) user(w *buffer, text string, images []image) {
	w.item(`{"role":"user","parts":[{"text":`).str(text).raw(`}`)
	for _, i := range images {
		w.item(`{"inlineData":{"mimeType":`).str(i.mediaType).raw(`,"data":"`).base64(i.data).raw(`"}}`)
	}
	w.raw(`]}`)
}

func (g gemini) assistant(w *buffer, _ *endpoint, t turn) {
	w.item(`{"role":"model","parts":[`)
	firstCall := true
	for _, p := range t.parts() {
		switch {
		case p.Raw != nil:
			w.item(string(p.Raw))
			continue
		case p.Call:
			g.named(w.item(`{"functionCall":{`), p.call.id, p.call.name).raw(`,"args":`).raw(p.call.arguments).raw(`}`)
			// Gemini wants a turn's first call signed, and takes this for a call that it did not make.
			if firstCall && p.Signature == "" {
				p.Signature = "skip_thought_signature_validator"
			}
			firstCall = false
		case !blank(p.text) || p.Signature != "":
			w.item(`{"text":`).str(p.text)
		default:
			continue
		}
		if p.Signature != "" {
			w.raw(`,"thoughtSignature":`).str(p.Signature)
		}
		w.raw(`}`)
	}
	w.raw(`]}`)
}

// named writes the fields that pair a result with its call.
func (gemini) named(w *buffer, id, name string) *buffer {
	if id != "" {
		w.raw(`"id":`).str(id).raw(`,`)
	}
	return w.raw(`"name":`).str(name)
}

func (g gemini) results(w *buffer, results []result) {
	var images []image
	w.item(`{"role":"user","parts":[`)
	for _, r := range results {
		field := "output"
		if r.isError {
			field = "error"
		}
		g.named(w.item(`{"functionResponse":{`), r.id, r.name).raw(`,"response":{`).str(field).raw(`:`).str(r.text).raw(`}}}`)
		images = append(images, r.images...)
	}
	w.raw(`]}`)
	// Only newer models take images inside a result.
	if len(images) > 0 {
		g.user(w, "The images from the tool results above:", images)
	}
}

func (gemini) decoder() decoder { return &geminiDecoder{} }
