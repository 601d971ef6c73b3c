package scripted

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/segmentio/encoding/json"
)

type gemini struct{}

var geminiPath = regexp.MustCompile(`/models/([^:]+):(streamGenerateContent|generateContent|countTokens)\b`)

type geminiContent struct {
	Role  string `json:"role"`
	Parts []struct {
		Text      string          `json:"text"`
		Thought   bool            `json:"thought"`
		Signature string          `json:"thoughtSignature"`
		Inline    json.RawMessage `json:"inlineData"`
		Call      *struct {
			ID   string          `json:"id"`
			Name string          `json:"name"`
			Args json.RawMessage `json:"args"`
		} `json:"functionCall"`
		Result *geminiResult `json:"functionResponse"`
	} `json:"parts"`
}

type geminiResult struct {
	ID       string            `json:"id"`
	Name     string            `json:"name"`
	Response object            `json:"response"`
	Parts    []json.RawMessage `json:"parts"`
}

func (g gemini) parse(r *Request) error {
	var body struct {
		System   geminiContent     `json:"systemInstruction"`
		Tools    json.RawMessage   `json:"tools"`
		Contents []json.RawMessage `json:"contents"`
	}
	if err := decode(r.Body, &body); err != nil {
		return err
	}
	match := geminiPath.FindStringSubmatch(r.Path)
	if match == nil {
		return fmt.Errorf("the path %q names no model", r.Path)
	}
	r.Model, r.Stream, r.toolsJSON, r.Items = match[1], match[2] == "streamGenerateContent", body.Tools, body.Contents
	for _, part := range body.System.Parts {
		r.System += part.Text
	}
	var open []ToolCall
	for i, raw := range r.Items {
		var c geminiContent
		if err := decode(raw, &c); err != nil {
			return err
		}
		if err := g.parseContent(r, i, c, &open); err != nil {
			return fmt.Errorf("content %d: %w", i, err)
		}
	}
	return r.declareAll()
}

// parseContent keeps the calls that have no result yet in open. Ids are optional, and results then go by name.
func (gemini) parseContent(r *Request, i int, c geminiContent, open *[]ToolCall) error {
	m := Message{Role: map[string]string{"": User, "user": User, "model": Assistant}[c.Role], item: i}
	if m.Role == "" {
		return fmt.Errorf("unknown role %q", c.Role)
	}
	results := 0
	for position, part := range c.Parts {
		m.signature = cmp.Or(m.signature, part.Signature)
		switch {
		case part.Call != nil:
			call := ToolCall{cmp.Or(part.Call.ID, fmt.Sprintf("part_%d_%d", i, position)), part.Call.Name, cmp.Or(string(part.Call.Args), "{}")}
			m.Calls, *open = append(m.Calls, call), append(*open, call)
		case part.Result != nil:
			at := slices.IndexFunc(*open, func(call ToolCall) bool { return call.ID == part.Result.ID })
			if at < 0 {
				at = slices.IndexFunc(*open, func(call ToolCall) bool { return call.Name == part.Result.Name })
			}
			if at < 0 || (*open)[at].Name != part.Result.Name {
				return fmt.Errorf("the result of %q follows no open call", part.Result.Name)
			}
			r.Messages = append(r.Messages, part.Result.message((*open)[at].ID, i))
			*open = slices.Delete(*open, at, at+1)
			results++
		case part.Inline != nil:
			m.Images++
		case part.Thought:
			m.Thinking += part.Text
		default:
			m.Text += part.Text
		}
	}
	if results == 0 || results < len(c.Parts) {
		r.Messages = append(r.Messages, m)
	}
	return nil
}

func (result *geminiResult) message(callID string, item int) Message {
	m := Message{Role: Tool, CallID: callID, IsError: result.Response["error"] != nil, Images: len(result.Parts), item: item}
	output, _ := result.Response["output"].(string)
	problem, _ := result.Response["error"].(string)
	m.Text = cmp.Or(output+problem, string(encode(result.Response)))
	return m
}

func (g gemini) stream(s *stream, r *Request, reply Reply) {
	for _, piece := range s.pieces(reply.Thinking) {
		s.data(encode(g.chunk(r, object{"text": piece, "thought": true})))
	}
	for _, piece := range s.pieces(reply.Text) {
		s.data(encode(g.chunk(r, object{"text": piece})))
	}
	if calls := g.calls(r, reply); len(calls) > 0 {
		s.data(encode(g.chunk(r, calls...)))
	}
	if !s.broken(reply) {
		s.data(encode(g.last(r, reply, object{"text": ""})))
	}
}

func (g gemini) whole(r *Request, reply Reply) object {
	parts := []object{}
	if reply.Thinking != "" {
		parts = append(parts, object{"text": reply.Thinking, "thought": true})
	}
	if reply.Text != "" {
		parts = append(parts, object{"text": reply.Text})
	}
	return g.last(r, reply, append(parts, g.calls(r, reply)...)...)
}

func (gemini) calls(r *Request, reply Reply) (parts []object) {
	for _, c := range reply.Calls {
		parts = append(parts, object{"functionCall": object{"id": c.ID, "name": c.Name, "args": c.argumentsObject()}})
	}
	if len(parts) > 0 {
		parts[0]["thoughtSignature"] = r.signature("")
	}
	return parts
}

func (gemini) chunk(r *Request, parts ...object) object {
	candidate := object{"index": 0, "content": object{"role": "model", "parts": parts}}
	return object{"responseId": "scripted", "modelVersion": r.Model, "candidates": []object{candidate}}
}

// last is the chunk that ends a reply.
func (g gemini) last(r *Request, reply Reply, parts ...object) object {
	chunk, u := g.chunk(r, parts...), reply.Usage
	chunk["candidates"].([]object)[0]["finishReason"] = reply.ending("STOP", "STOP", "MAX_TOKENS")
	chunk["usageMetadata"] = object{
		"promptTokenCount": u.Input + u.CacheRead, "cachedContentTokenCount": u.CacheRead,
		"candidatesTokenCount": u.Output, "thoughtsTokenCount": u.Reasoning, "totalTokenCount": u.Input + u.CacheRead + u.Output + u.Reasoning,
	}
	return chunk
}
