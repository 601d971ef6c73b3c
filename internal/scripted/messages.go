package scripted

import (
	"errors"
	"fmt"
	"strings"

	"github.com/segmentio/encoding/json"
)

type messages struct{}

type messagesBlock struct {
	Type      string          `json:"type"`
	Text      string          `json:"text"`
	Thinking  string          `json:"thinking"`
	Signature string          `json:"signature"`
	ID        string          `json:"id"`
	Name      string          `json:"name"`
	Input     json.RawMessage `json:"input"`
	CallID    string          `json:"tool_use_id"`
	Content   any             `json:"content"`
	IsError   bool            `json:"is_error"`
	// Tool is what a system message adds to the tools.
	Tool struct {
		Definition *declaration `json:"definition"`
	} `json:"tool"`
}

func (p messages) parse(r *Request) error {
	e, err := r.open()
	if err != nil {
		return err
	}
	if e.MaxTokens <= 0 && !r.counting || r.Header.Get("Anthropic-Version") == "" {
		return errors.New("max_tokens and the anthropic-version header are required")
	}
	for i, raw := range r.Items {
		if err := p.parseItem(r, i, raw); err != nil {
			return fmt.Errorf("message %d: %w", i, err)
		}
	}
	return nil
}

func (messages) parseItem(r *Request, i int, raw []byte) error {
	var item struct {
		Role    string          `json:"role"`
		Content json.RawMessage `json:"content"`
	}
	if err := decode(raw, &item); err != nil {
		return err
	}
	if item.Role != User && item.Role != Assistant && item.Role != "system" {
		return fmt.Errorf("unknown role %q", item.Role)
	}
	m := Message{Role: item.Role, item: i}
	var blocks []messagesBlock
	var into any = &blocks
	if len(item.Content) > 0 && item.Content[0] == '"' {
		into = &m.Text
	}
	if err := decode(item.Content, into); err != nil {
		return err
	}
	results := 0
	for position, b := range blocks {
		switch b.Type {
		case "text":
			if strings.TrimSpace(b.Text) == "" {
				return errors.New("text blocks must hold text")
			}
			m.Text += b.Text
		case "image", "document":
			m.Images++
		case "tool_addition":
			if b.Tool.Definition != nil {
				r.declareLater([]declaration{*b.Tool.Definition})
			}
		case "tool_removal", "redacted_thinking":
		case "thinking":
			m.Thinking, m.signature = b.Thinking, b.Signature
		case "tool_use":
			m.Calls = append(m.Calls, ToolCall{b.ID, b.Name, string(b.Input)})
		case "tool_result":
			if position != results {
				return errors.New("tool results must come first")
			}
			result := Message{Role: Tool, CallID: b.CallID, IsError: b.IsError, item: i}
			result.Text, result.Images = content(b.Content)
			r.Messages = append(r.Messages, result)
			results++
		default:
			return fmt.Errorf("unknown block type %q", b.Type)
		}
	}
	if m.Role == "system" {
		r.System += m.Text
	} else if results == 0 || results < len(blocks) {
		r.Messages = append(r.Messages, m)
	}
	return nil
}

func (messages) stream(s *stream, r *Request, reply Reply) {
	u := reply.Usage
	s.event("message_start", object{"message": object{
		"id": r.replyID("msg"), "type": "message", "role": Assistant, "model": r.Model, "content": []object{},
		"usage": object{"input_tokens": u.Input, "output_tokens": 1, "cache_read_input_tokens": u.CacheRead, "cache_creation_input_tokens": u.CacheWrite},
	}})
	index := 0
	block := func(start object, kind, field, text string) {
		s.event("content_block_start", object{"index": index, "content_block": start})
		for _, piece := range s.pieces(text) {
			s.event("content_block_delta", object{"index": index, "delta": object{"type": kind, field: piece}})
		}
		if field == "thinking" {
			s.event("content_block_delta", object{"index": index, "delta": object{"type": "signature_delta", "signature": r.signature(text)}})
		}
		s.event("content_block_stop", object{"index": index})
		index++
	}
	if reply.Thinking != "" {
		block(object{"type": "thinking", "thinking": "", "signature": ""}, "thinking_delta", "thinking", reply.Thinking)
	}
	if reply.Text != "" {
		block(object{"type": "text", "text": ""}, "text_delta", "text", reply.Text)
	}
	for _, c := range reply.Calls {
		block(object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": object{}}, "input_json_delta", "partial_json", c.Arguments)
	}
	if s.broken(reply) {
		return
	}
	s.event("message_delta", object{"delta": object{"stop_reason": reply.ending("end_turn", "tool_use", "max_tokens")}, "usage": object{"output_tokens": u.Output}})
	s.event("message_stop", object{})
}

func (messages) whole(r *Request, reply Reply) object {
	blocks := []object{}
	if reply.Thinking != "" {
		blocks = append(blocks, object{"type": "thinking", "thinking": reply.Thinking, "signature": r.signature(reply.Thinking)})
	}
	if reply.Text != "" {
		blocks = append(blocks, object{"type": "text", "text": reply.Text})
	}
	for _, c := range reply.Calls {
		blocks = append(blocks, object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": c.argumentsObject()})
	}
	u := reply.Usage
	return object{
		"id": r.replyID("msg"), "type": "message", "role": Assistant, "model": r.Model, "content": blocks,
		"stop_reason": reply.ending("end_turn", "tool_use", "max_tokens"),
		"usage":       object{"input_tokens": u.Input, "output_tokens": u.Output, "cache_read_input_tokens": u.CacheRead, "cache_creation_input_tokens": u.CacheWrite},
	}
}
