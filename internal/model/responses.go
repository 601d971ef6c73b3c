package model

import "strings"

// responses is OpenAI's Responses API, used with nothing stored at the provider.
type responses struct{}

func (responses) path(base string) string { return withSuffix(base, "/responses") }

func (responses) ids(*endpoint) idRule {
	return idRule{unique: true, valid: func(id string) bool { return plain(id, 64) }}
}

func (responses) head(w *buffer, e *endpoint, p preamble) {
	s := p.settings
	w.raw(`{"model":`).str(s.Model).raw(`,"stream":true,"store":false,"max_output_tokens":`).int(s.MaxOutputTokens)
	w.temperature(s)
	// Models that do not reason refuse to be asked for their reasoning.
	if !strings.HasPrefix(s.Model, "gpt-4") {
		w.raw(`,"include":["reasoning.encrypted_content"]`)
	}
	if s.Reasoning != "" {
		w.raw(`,"reasoning":{`)
		if !e.noSummaries {
			w.raw(`"summary":"auto",`)
		}
		w.raw(`"effort":`).str(s.Reasoning).raw(`}`)
	}
	if p.cacheKey != "" {
		w.raw(`,"prompt_cache_key":`).str(p.cacheKey)
	}
	if len(p.tools) > 0 {
		w.raw(`,"tools":[`)
		for _, t := range p.tools {
			// Strict mode, the default here, would make every optional parameter required.
			w.item(`{"type":"function","strict":false,"name":`).str(t.name).raw(`,"description":`).str(t.description).raw(`,"parameters":`).raw(t.parameters).raw(`}`)
		}
		w.raw(`]`)
	}
	if !blank(p.system) {
		w.raw(`,"instructions":`).str(p.system)
	}
	w.raw(`,"input":[`)
}

func (r responses) user(w *buffer, text string, images []image) {
	w.item(`{"type":"message","role":"user","content":`)
	r.blocks(w, text, images)
	w.raw(`}`)
}

func (responses) blocks(w *buffer, text string, images []image) {
	w.raw(`[{"type":"input_text","text":`).str(text).raw(`}`)
	for _, i := range images {
		w.item(`{"type":"input_image","detail":"auto","image_url":`).dataURL(i).raw(`}`)
	}
	w.raw(`]`)
}

func (responses) assistant(w *buffer, _ *endpoint, t turn) {
	for _, p := range t.parts() {
		switch {
		case p.Raw != nil:
			w.item(string(p.Raw))
			continue
		case p.Call:
			w.item(`{"type":"function_call","call_id":`).str(p.call.id).raw(`,"name":`).str(p.call.name).raw(`,"arguments":`).str(p.call.arguments)
		case p.text != "" && p.ID == "":
			// Output blocks are valid only in an item that has its id.
			w.item(`{"type":"message","role":"assistant","content":`).str(p.text)
		case p.ID != "":
			w.item(`{"type":"message","role":"assistant","content":[{"type":"output_text","annotations":[],"text":`).str(p.text).raw(`}]`)
		default:
			continue
		}
		if p.ID != "" {
			w.raw(`,"status":"completed","id":`).str(p.ID)
		}
		if p.Phase != "" {
			w.raw(`,"phase":`).str(p.Phase)
		}
		w.raw(`}`)
	}
}

func (r responses) results(w *buffer, results []result) {
	for _, result := range results {
		w.item(`{"type":"function_call_output","call_id":`).str(result.id).raw(`,"output":`)
		if len(result.images) == 0 {
			w.str(result.text)
		} else {
			r.blocks(w, result.text, result.images)
		}
		w.raw(`}`)
	}
}

func (responses) decoder() decoder { return &responsesDecoder{} }
