package scripted

import "fmt"

type chat struct{}

func (chat) parse(r *Request) error {
	if _, err := r.open(); err != nil {
		return err
	}
	for i, raw := range r.Items {
		var item struct {
			Role      string `json:"role"`
			Content   any    `json:"content"`
			Reasoning string `json:"reasoning_content"`
			CallID    string `json:"tool_call_id"`
			Calls     []struct {
				ID       string `json:"id"`
				Function struct {
					Name      string `json:"name"`
					Arguments string `json:"arguments"`
				} `json:"function"`
			} `json:"tool_calls"`
		}
		if err := decode(raw, &item); err != nil {
			return err
		}
		m := Message{Role: item.Role, Thinking: item.Reasoning, CallID: item.CallID, item: i}
		m.Text, m.Images = content(item.Content)
		for _, c := range item.Calls {
			m.Calls = append(m.Calls, ToolCall{c.ID, c.Function.Name, c.Function.Arguments})
		}
		switch {
		case m.Role == "system" || m.Role == "developer":
			r.System += m.Text
		case m.Role == User || (m.Role == Assistant || m.Role == Tool) && m.Images == 0:
			r.Messages = append(r.Messages, m)
		default:
			return fmt.Errorf("message %d: the role %q is unknown or cannot have images", i, m.Role)
		}
	}
	return nil
}

func (chat) stream(s *stream, r *Request, reply Reply) {
	chunk := func(choices []object, usage object) {
		s.data(encode(object{"id": "chatcmpl-scripted", "object": "chat.completion.chunk", "created": 0, "model": r.Model, "choices": choices, "usage": usage}))
	}
	delta := func(delta object) { chunk([]object{{"index": 0, "delta": delta}}, nil) }

	delta(object{"role": Assistant})
	for _, piece := range s.pieces(reply.Thinking) {
		delta(object{"reasoning_content": piece})
	}
	for _, piece := range s.pieces(reply.Text) {
		delta(object{"content": piece})
	}
	for i, c := range reply.Calls {
		delta(object{"tool_calls": []object{{"index": i, "id": c.ID, "type": "function", "function": object{"name": c.Name, "arguments": ""}}}})
		for _, piece := range s.pieces(c.Arguments) {
			delta(object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}})
		}
	}
	if s.broken(reply) {
		return
	}
	chunk([]object{{"index": 0, "delta": object{}, "finish_reason": reply.ending("stop", "tool_calls", "length")}}, nil)
	chunk([]object{}, chatUsage(reply.Usage))
	s.data([]byte("[DONE]"))
}

func (chat) whole(r *Request, reply Reply) object {
	message := object{"role": Assistant, "content": reply.Text}
	if reply.Thinking != "" {
		message["reasoning_content"] = reply.Thinking
	}
	var calls []object
	for _, c := range reply.Calls {
		calls = append(calls, object{"id": c.ID, "type": "function", "function": object{"name": c.Name, "arguments": c.Arguments}})
		message["tool_calls"] = calls
	}
	choice := object{"index": 0, "message": message, "finish_reason": reply.ending("stop", "tool_calls", "length")}
	return object{"id": "chatcmpl-scripted", "object": "chat.completion", "created": 0, "model": r.Model, "choices": []object{choice}, "usage": chatUsage(reply.Usage)}
}

func chatUsage(u *Usage) object {
	return object{
		"prompt_tokens": u.Input + u.CacheRead, "completion_tokens": u.Output, "total_tokens": u.Input + u.CacheRead + u.Output,
		"prompt_tokens_details": object{"cached_tokens": u.CacheRead},
	}
}
