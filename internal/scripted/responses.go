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
			Namespace string `json:"namespace"`
			// Arguments is JSON in a string, or for a tool search the JSON itself.
			Arguments any           `json:"arguments"`
			Input     string        `json:"input"`
			Tools     []declaration `json:"tools"`
		}
		if err := decode(raw, &item); err != nil {
			return err
		}
		addCall := func(name, arguments string) {
			m := turn(i)
			m.Calls = append(m.Calls, ToolCall{item.CallID, name, arguments})
		}
		text, images := content(item.Content)
		switch {
		case item.Type == "reasoning":
			m := turn(i)
			m.Thinking, _ = content(item.Summary)
			m.signature = item.Encrypted
		case item.Type == "function_call":
			arguments, _ := item.Arguments.(string)
			addCall(fullName(item.Namespace, item.Name), arguments)
		case item.Type == "custom_tool_call":
			addCall(fullName(item.Namespace, item.Name), string(encode(object{"input": item.Input})))
		case item.Type == "tool_search_call":
			addCall(toolSearch, string(encode(item.Arguments)))
		case item.Type == "additional_tools":
			r.declareLater(item.Tools)
		case item.Type == "function_call_output", item.Type == "custom_tool_call_output", item.Type == "tool_search_output":
			r.declareLater(item.Tools)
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

// An outputItem starts as start, streams text in events of the type deltaEvent, and has gained rest when it is done.
type outputItem struct {
	start, rest      object
	deltaEvent, text string
}

func (i outputItem) done() object {
	done := maps.Clone(i.start)
	maps.Copy(done, i.rest)
	return done
}

func outputItems(r *Request, reply Reply) (items []outputItem) {
	if reply.Thinking != "" {
		items = append(items, outputItem{
			object{"type": "reasoning", "id": "rs", "summary": []object{}},
			object{"summary": []object{{"type": "summary_text", "text": reply.Thinking}}, "encrypted_content": r.signature(reply.Thinking)},
			"response.reasoning_summary_text.delta", reply.Thinking,
		})
	}
	if reply.Text != "" {
		items = append(items, outputItem{
			object{"type": "message", "id": "msg", "role": Assistant, "content": []object{}},
			object{"status": "completed", "content": []object{{"type": "output_text", "text": reply.Text, "annotations": []object{}}}},
			"response.output_text.delta", reply.Text,
		})
	}
	for _, c := range reply.Calls {
		items = append(items, callItem(r.tool(c.Name), c))
	}
	for i, item := range items {
		item.start["id"] = fmt.Sprintf("%s_%d_%d", item.start["id"], r.Step(), i)
	}
	return items
}

func callItem(tool declaration, c ToolCall) outputItem {
	item := outputItem{start: object{"call_id": c.ID, "name": tool.Name}, rest: object{"status": "completed"}, text: c.Arguments}
	if tool.namespace != "" {
		item.start["namespace"] = tool.namespace
	}
	switch tool.Type {
	case toolSearch:
		item.start = object{"type": "tool_search_call", "id": "tsc", "call_id": c.ID, "execution": "client", "arguments": c.argumentsObject()}
		item.text = ""
	case freeForm:
		maps.Copy(item.start, object{"type": "custom_tool_call", "id": "ctc", "input": ""})
		// A file of replies can give only a map.
		var wrapped struct{ Input *string }
		if decode([]byte(c.Arguments), &wrapped) == nil && wrapped.Input != nil {
			item.text = *wrapped.Input
		}
		item.rest["input"], item.deltaEvent = item.text, "response.custom_tool_call_input.delta"
	default:
		maps.Copy(item.start, object{"type": "function_call", "id": "fc", "arguments": ""})
		item.rest["arguments"], item.deltaEvent = c.Arguments, "response.function_call_arguments.delta"
	}
	return item
}

func (p responses) stream(s *stream, r *Request, reply Reply) {
	s.event("response.created", object{"response": object{"id": "resp_scripted", "object": "response", "model": r.Model, "status": "in_progress", "output": []object{}}})
	for index, item := range outputItems(r, reply) {
		s.event("response.output_item.added", object{"output_index": index, "item": item.start})
		for _, piece := range s.pieces(item.text) {
			s.event(item.deltaEvent, object{"output_index": index, "item_id": item.start["id"], "content_index": 0, "delta": piece})
		}
		s.event("response.output_item.done", object{"output_index": index, "item": item.done()})
	}
	if !s.broken(reply) {
		s.event("response."+reply.ending("completed", "completed", "incomplete"), object{"response": p.whole(r, reply)})
	}
}

func (responses) whole(r *Request, reply Reply) object {
	output := []object{}
	for _, item := range outputItems(r, reply) {
		output = append(output, item.done())
	}
	u := reply.Usage
	response := object{
		"id": "resp_scripted", "object": "response", "model": r.Model, "status": reply.ending("completed", "completed", "incomplete"), "output": output,
		"usage": object{
			"input_tokens": u.Input + u.CacheRead, "output_tokens": u.Output, "total_tokens": u.Input + u.CacheRead + u.Output,
			"input_tokens_details": object{"cached_tokens": u.CacheRead},
		},
	}
	if reply.Length {
		response["incomplete_details"] = object{"reason": "max_output_tokens"}
	}
	return response
}
