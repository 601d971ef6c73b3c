package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/segmentio/encoding/json"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

type responsesEvent struct {
	Type     string          `json:"type"`
	Object   string          `json:"object"`
	Error    json.RawMessage `json:"error"`
	Delta    any             `json:"delta"`
	Item     json.RawMessage `json:"item"`
	Response responsesResult `json:"response"`
}

type responsesResult struct {
	ID         string            `json:"id"`
	Model      string            `json:"model"`
	Object     string            `json:"object"`
	Error      json.RawMessage   `json:"error"`
	Status     string            `json:"status"`
	Output     []json.RawMessage `json:"output"`
	Incomplete struct {
		Reason string `json:"reason"`
	} `json:"incomplete_details"`
	Usage struct {
		Input   int64        `json:"input_tokens"`
		Output  int64        `json:"output_tokens"`
		Details cacheDetails `json:"input_tokens_details"`
	} `json:"usage"`
}

type responsesItem struct {
	Type      string `json:"type"`
	ID        string `json:"id"`
	Phase     string `json:"phase"`
	CallID    string `json:"call_id"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Arguments is JSON in a string, or for a tool search the JSON itself.
	Arguments any `json:"arguments"`
	// Input is a free-form tool's, Action a shell call's and Operation a patch's.
	Input     any             `json:"input"`
	Action    any             `json:"action"`
	Operation any             `json:"operation"`
	Execution string          `json:"execution"`
	Encrypted string          `json:"encrypted_content"`
	Content   []responsesText `json:"content"`
	Summary   []responsesText `json:"summary"`
}

type responsesText struct {
	Text    string `json:"text"`
	Refusal string `json:"refusal"`
}

// A responsesDecoder builds its reply from finished items. Deltas serve only the preview and an unfinished reply.
type responsesDecoder struct {
	decoded
	parts []part
	items int
	ended bool
	// streamedText is the text so far, and streamedBytes the size of all deltas.
	streamedText  strings.Builder
	streamedBytes int64
}

func (d *responsesDecoder) event(data []byte, onDelta func(text, reasoning string)) (bool, error) {
	if string(data) == "[DONE]" {
		return true, nil
	}
	var e responsesEvent
	if err := json.Unmarshal(data, &e); err != nil {
		return false, fmt.Errorf("malformed event: %w", err)
	}
	d.count(&e.Response)
	if e.Type == "error" || e.Type == "response.failed" || e.Response.Status == "failed" || present(e.Error) {
		return false, parseError(0, data)
	}
	if e.Object == "response" {
		return false, errNotEvents
	}
	delta, _ := e.Delta.(string)
	d.streamedBytes += int64(len(delta))
	switch e.Type {
	case "response.output_text.delta", "response.refusal.delta":
		d.streamedText.WriteString(delta)
		onDelta(delta, "")
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		onDelta("", delta)
	case "response.output_item.done":
		return false, d.add(e.Item)
	case "response.completed", "response.incomplete":
		return true, d.end(&e.Response, e.Type == "response.incomplete" || e.Response.Status == "incomplete")
	}
	return false, nil
}

func (d *responsesDecoder) count(r *responsesResult) {
	if u := r.Usage; u.Input+u.Output > 0 {
		d.usage = u.Details.usage(u.Input, u.Output)
	}
}

func (d *responsesDecoder) whole(body []byte) error {
	var r responsesResult
	if err := json.Unmarshal(body, &r); err != nil {
		return fmt.Errorf("malformed response: %w", err)
	}
	d.count(&r)
	if r.Status == "failed" || present(r.Error) {
		return parseError(0, body)
	}
	// A compaction's output is the history that is kept, and no reply.
	if r.Object == "response.compaction" {
		r.Output = nil
	}
	return d.end(&r, r.Status == "incomplete")
}

// call returns nil unless the item is a call for the client to run.
func (item *responsesItem) call() *harnessv1.ToolUse {
	use := &harnessv1.ToolUse{Id: item.CallID, Name: fullName(item.Namespace, cmp.Or(item.Name, strings.TrimSuffix(item.Type, "_call")))}
	switch item.Type {
	case "function_call":
		use.Name, use.Arguments = fullName(item.Namespace, item.Name), jsonText(item.Arguments)
	case "custom_tool_call":
		use.Arguments = jsonText(map[string]any{"input": item.Input})
	case "tool_search_call":
		if item.Execution != "client" {
			return nil
		}
		use.Arguments = jsonText(item.Arguments)
	case "shell_call", "local_shell_call", "computer_call":
		use.Arguments = jsonText(item.Action)
	case "apply_patch_call":
		use.Arguments = jsonText(item.Operation)
	default:
		return nil
	}
	return use
}

func (d *responsesDecoder) add(raw json.RawMessage) error {
	var item responsesItem
	if err := json.Unmarshal(raw, &item); err != nil {
		return fmt.Errorf("malformed item: %w", err)
	}
	d.items++
	if use := item.call(); use != nil {
		d.calls, d.parts = append(d.calls, use), append(d.parts, part{Call: true, ID: item.ID})
	}
	switch item.Type {
	case "message":
		before := len(d.text)
		for _, content := range item.Content {
			d.text += validText(content.Text + content.Refusal)
			if content.Refusal != "" {
				d.stop = stopRefusal
			}
		}
		d.parts = append(d.parts, part{Length: len(d.text) - before, ID: item.ID, Phase: item.Phase})
	case "reasoning":
		for _, content := range slices.Concat(item.Summary, item.Content) {
			if d.reasoning != "" {
				d.reasoning += "\n\n"
			}
			d.reasoning += content.Text
		}
		// An item that is only an id points at something that the provider did not store.
		if item.Encrypted != "" || len(item.Content) > 0 {
			d.parts = append(d.parts, part{Raw: raw})
		}
	}
	return nil
}

func (d *responsesDecoder) end(r *responsesResult, incomplete bool) error {
	if d.items == 0 {
		for _, item := range r.Output {
			if err := d.add(item); err != nil {
				return err
			}
		}
	}
	switch {
	case incomplete && r.Incomplete.Reason == "content_filter":
		d.stop, d.stopDetails = stopRefusal, r.Incomplete.Reason
	case incomplete:
		d.stop = stopLength
	}
	d.stop, d.response, d.ended = cmp.Or(d.stop, stopEnd), Response{r.ID, r.Model}, true
	return nil
}

func (d *responsesDecoder) progress() progress {
	return progress{text: d.streamedText.String(), output: (d.streamedBytes + 3) / 4, usage: d.usage}
}

func (d *responsesDecoder) reply() *decoded {
	if !d.ended {
		return nil
	}
	// A reasoning item is refused without the item that followed it, and an item's id without its reasoning.
	parts := d.parts
	for len(parts) > 0 && parts[len(parts)-1].Raw != nil {
		parts = parts[:len(parts)-1]
	}
	reasoned := slices.ContainsFunc(parts, func(p part) bool { return p.Raw != nil })
	if !reasoned {
		for i := range parts {
			parts[i].ID = ""
		}
	}
	if reasoned || slices.ContainsFunc(parts, func(p part) bool { return p.Phase != "" }) {
		d.replay = marshal(parts)
	}
	return &d.decoded
}
