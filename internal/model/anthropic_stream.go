package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/segmentio/encoding/json"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

type anthropicEvent struct {
	Type    string          `json:"type"`
	Error   json.RawMessage `json:"error"`
	Index   int             `json:"index"`
	Block   json.RawMessage `json:"content_block"`
	Usage   json.RawMessage `json:"usage"`
	Message struct {
		ID    string          `json:"id"`
		Model string          `json:"model"`
		Usage json.RawMessage `json:"usage"`
	} `json:"message"`
	Delta struct {
		Text        string `json:"text"`
		Thinking    string `json:"thinking"`
		Signature   string `json:"signature"`
		PartialJSON string `json:"partial_json"`
		StopReason  string `json:"stop_reason"`
		StopDetails struct {
			Category    string `json:"category"`
			Explanation string `json:"explanation"`
		} `json:"stop_details"`
	} `json:"delta"`
}

type anthropicBlock struct {
	Type      string          `json:"type"`
	ID        string          `json:"id"`
	Name      string          `json:"name"`
	Input     json.RawMessage `json:"input"`
	Text      string          `json:"text"`
	Thinking  string          `json:"thinking"`
	Signature string          `json:"signature"`

	start json.RawMessage
	// content is its text, thinking or arguments.
	content strings.Builder
}

type anthropicUsage struct {
	Input      int64 `json:"input_tokens"`
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`
	// Iterations, where given, is the whole bill: the counts above leave out the server's own compaction.
	Iterations []anthropicUsage `json:"iterations"`
}

type anthropicDecoder struct {
	blocks      []*anthropicBlock
	byIndex     map[int]*anthropicBlock
	usage       anthropicUsage
	stop        string
	stopDetails string
	response    Response
	ended       bool
}

func (d *anthropicDecoder) event(data []byte, onDelta func(text, reasoning string)) (bool, error) {
	var e anthropicEvent
	if err := json.Unmarshal(data, &e); err != nil {
		return false, fmt.Errorf("malformed event: %w", err)
	}
	if e.Type == "error" || present(e.Error) {
		return false, parseError(0, data)
	}
	switch e.Type {
	case "message_start":
		d.response = Response{e.Message.ID, e.Message.Model}
		return false, d.count(e.Message.Usage)
	case "content_block_start":
		return false, d.startBlock(e.Index, e.Block, onDelta)
	case "content_block_delta":
		b := d.byIndex[e.Index]
		if b == nil {
			return false, fmt.Errorf("a delta for block %d, which never started", e.Index)
		}
		b.content.WriteString(e.Delta.Text + e.Delta.Thinking + e.Delta.PartialJSON)
		b.Signature += e.Delta.Signature
		onDelta(e.Delta.Text, e.Delta.Thinking)
	case "message_delta":
		d.stop = cmp.Or(e.Delta.StopReason, d.stop)
		if details := e.Delta.StopDetails; details.Category+details.Explanation != "" {
			d.stopDetails = strings.Trim(details.Category+": "+details.Explanation, ": ")
		}
		err := d.count(e.Usage)
		if d.stop == "model_context_window_exceeded" {
			err = &providerError{message: "the reply stopped with " + d.stop}
		}
		return false, err
	case "message_stop":
		d.ended = true
	case "message":
		return false, errNotEvents
	}
	return d.ended, nil
}

func (d *anthropicDecoder) startBlock(index int, start json.RawMessage, onDelta func(text, reasoning string)) error {
	b := &anthropicBlock{start: start}
	if err := json.Unmarshal(start, b); err != nil {
		return fmt.Errorf("malformed block: %w", err)
	}
	d.blocks, d.byIndex[index] = append(d.blocks, b), b
	b.content.WriteString(b.Text + b.Thinking)
	onDelta(b.Text, b.Thinking)
	return nil
}

func (d *anthropicDecoder) whole(body []byte) error {
	var message struct {
		ID         string            `json:"id"`
		Model      string            `json:"model"`
		Error      json.RawMessage   `json:"error"`
		Content    []json.RawMessage `json:"content"`
		StopReason string            `json:"stop_reason"`
		Usage      json.RawMessage   `json:"usage"`
	}
	if err := json.Unmarshal(body, &message); err != nil {
		return fmt.Errorf("malformed message: %w", err)
	}
	if present(message.Error) {
		return parseError(0, body)
	}
	for i, block := range message.Content {
		if err := d.startBlock(i, block, ignoreDeltas); err != nil {
			return err
		}
	}
	d.response, d.stop, d.ended = Response{message.ID, message.Model}, message.StopReason, true
	return d.count(message.Usage)
}

// count overwrites the counts that an event gives, since each is a running total.
func (d *anthropicDecoder) count(usage json.RawMessage) error {
	if !present(usage) {
		return nil
	}
	return json.Unmarshal(usage, &d.usage)
}

func (d *anthropicDecoder) billed() *harnessv1.Usage {
	bill := d.usage.Iterations
	if len(bill) == 0 {
		bill = []anthropicUsage{d.usage}
	}
	total := &harnessv1.Usage{}
	for _, u := range bill {
		total.InputTokens += u.Input
		total.OutputTokens += u.Output
		total.CacheReadTokens += u.CacheRead
		total.CacheWriteTokens += u.CacheWrite
	}
	return total
}

func (d *anthropicDecoder) progress() progress {
	p := progress{usage: d.billed()}
	for _, b := range d.blocks {
		p.output += textTokens(b.content.String())
		if b.Type == "text" {
			p.text += b.content.String()
		}
	}
	return p
}

func (d *anthropicDecoder) reply() *decoded {
	if !d.ended || d.stop == "" {
		return nil
	}
	r := &decoded{stop: stopEnd, stopDetails: d.stopDetails, usage: d.billed(), response: d.response}
	switch d.stop {
	// A paused turn is unfinished, as one that was cut off is.
	case "max_tokens", "pause_turn":
		r.stop = stopLength
	case "refusal":
		r.stop = stopRefusal
	case "tool_use":
		r.stop = stopToolUse
	case "schema_enforcement_failed":
		r.stop = stopMalformed
	}

	var parts []part
	opaque := false
	for _, b := range d.blocks {
		content := b.content.String()
		switch b.Type {
		case "text":
			content = validText(content)
			r.text += content
			parts = append(parts, part{Length: len(content)})
		case "tool_use":
			r.calls = append(r.calls, &harnessv1.ToolUse{Id: b.ID, Name: b.Name, Arguments: cmp.Or(content, string(b.Input))})
			parts = append(parts, part{Call: true})
		case "thinking":
			r.reasoning += content
			// Thinking that was cut off has no signature, and would be refused.
			if b.Signature != "" || r.stop == stopEnd || r.stop == stopToolUse {
				block := new(buffer).raw(`{"type":"thinking","thinking":`).str(content).raw(`,"signature":`).str(b.Signature).raw(`}`)
				parts, opaque = append(parts, part{Raw: slices.Concat(block.pieces()...)}), true
			}
		case "redacted_thinking":
			parts, opaque = append(parts, part{Raw: b.start}), true
		}
	}
	if opaque {
		r.replay = marshal(parts)
	}
	return r
}
