package scripted

import (
	"fmt"
	"maps"
)

type responses struct{}

func (responses) parse(r *Request) error {
	if _, err := r.open(); err != nil {
		return err
	}
	// An assistant's turn is a run of items.
	turn := func(i int) *Message {
		if r.Last().Role != Assistant {
			r.Messages = append(r.Messages, Message{Role: Assistant, item: i})
		}
		return &r.Messages[len(r.Messages)-1]
	}
	for i, raw := range r.Items {
		var item struct {
			Type      string `json:"type"`
			Role      string `json:"role"`
			Content   any    `json:"content"`
			Summary   any    `json:"summary"`
			Output    any    `json:"output"`
			Encrypted string `json:"encrypted_content"`
			CallID    string `json:"call_id"`
			Name      string `json:"name"`
			Arguments string `json:"arguments"`
		}
		if err := decode(raw, &item); err != nil {
			return err
		}
		text, images := content(item.Content)
		switch {
		case item.Type == "reasoning":
			m := turn(i)
			m.Thinking, _ = content(item.Summary)
			m.signature = item.Encrypted
		case item.Type == "function_call":
			m := turn(i)
			m.Calls = append(m.Calls, ToolCall{item.CallID, item.Name, item.Arguments})
		case item.Type == "function_call_output":
			text, images = content(item.Output)
			r.Messages = append(r.Messages, Message{Role: Tool, CallID: item.CallID, Text: text, Images: images, item: i})
		case item.Role == Assistant:
			turn(i).Text += text
		case item.Role == User:
			r.Messages = append(r.Messages, Message{Role: User, Text: text, Images: images, item: i})
		case item.Role == "system" || item.Role == "developer":
			r.System += text
		default:
			return fmt.Errorf("item %d has an unknown type or role", i)
		}
	}
	return nil
}

func (responses) stream(s *stream, r *Request, reply Reply) {
	response := object{"id": "resp_scripted", "object": "response", "model": r.Model, "status": "in_progress", "output": []object{}}
	s.event("response.created", object{"response": response})
	output := []object{}
	// item streams one output item, which starts as start and has gained rest when it is done.
	item := func(start, rest object, deltaEvent, text string) {
		index := len(output)
		start["id"] = fmt.Sprintf("%s_%d_%d", start["id"], r.Step(), index)
		s.event("response.output_item.added", object{"output_index": index, "item": start})
		for piece := range s.pieces(text) {
			s.event(deltaEvent, object{"output_index": index, "item_id": start["id"], "content_index": 0, "delta": piece})
		}
		maps.Copy(start, rest)
		s.event("response.output_item.done", object{"output_index": index, "item": start})
		output = append(output, start)
	}
	if reply.Thinking != "" {
		item(object{"type": "reasoning", "id": "rs", "summary": []object{}},
			object{"summary": []object{{"type": "summary_text", "text": reply.Thinking}}, "encrypted_content": r.signature(reply.Thinking)},
			"response.reasoning_summary_text.delta", reply.Thinking)
	}
	if reply.Text != "" {
		item(object{"type": "message", "id": "msg", "role": Assistant, "content": []object{}},
			object{"status": "completed", "content": []object{{"type": "output_text", "text": reply.Text, "annotations": []object{}}}},
			"response.output_text.delta", reply.Text)
	}
	for _, c := range reply.Calls {
		item(object{"type": "function_call", "id": "fc", "call_id": c.ID, "name": c.Name, "arguments": ""},
			object{"status": "completed", "arguments": c.Arguments},
			"response.function_call_arguments.delta", c.Arguments)
	}
	if s.broken(reply) {
		return
	}
	u, status := reply.Usage, reply.ending("completed", "completed", "incomplete")
	response["status"], response["output"] = status, output
	response["usage"] = object{
		"input_tokens": u.Input + u.CacheRead, "output_tokens": u.Output, "total_tokens": u.Input + u.CacheRead + u.Output,
		"input_tokens_details": object{"cached_tokens": u.CacheRead},
	}
	if reply.Length {
		response["incomplete_details"] = object{"reason": "max_output_tokens"}
	}
	s.event("response."+status, object{"response": response})
}
