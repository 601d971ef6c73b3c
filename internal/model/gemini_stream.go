package model

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/segmentio/encoding/json"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

type geminiChunk struct {
	ID         string          `json:"responseId"`
	Model      string          `json:"modelVersion"`
	Error      json.RawMessage `json:"error"`
	Candidates []struct {
		Content struct {
			Parts []geminiPart `json:"parts"`
		} `json:"content"`
		FinishReason string `json:"finishReason"`
	} `json:"candidates"`
	Feedback struct {
		BlockReason string `json:"blockReason"`
	} `json:"promptFeedback"`
	Usage struct {
		// Prompt includes Cached.
		Prompt     int64 `json:"promptTokenCount"`
		Cached     int64 `json:"cachedContentTokenCount"`
		ToolPrompt int64 `json:"toolUsePromptTokenCount"`
		Candidates int64 `json:"candidatesTokenCount"`
		Thoughts   int64 `json:"thoughtsTokenCount"`
	} `json:"usageMetadata"`
}

type geminiPart struct {
	Text      string      `json:"text"`
	Thought   bool        `json:"thought,omitempty"`
	Signature string      `json:"thoughtSignature,omitempty"`
	Call      *geminiCall `json:"functionCall,omitempty"`
}

type geminiCall struct {
	ID   string          `json:"id"`
	Name string          `json:"name"`
	Args json.RawMessage `json:"args"`
}

// A geminiBlock is a call, or a run of text or thinking whose pieces have been joined.
type geminiBlock struct {
	geminiPart
	content strings.Builder
}

type geminiDecoder struct {
	blocks          []*geminiBlock
	finish, blocked string
	response        Response
	usage           *harnessv1.Usage
}

// event never reports the last, since the stream has no closing event and usage may follow the finish reason.
func (d *geminiDecoder) event(data []byte, onDelta func(text, reasoning string)) (bool, error) {
	var chunk geminiChunk
	if err := json.Unmarshal(data, &chunk); err != nil {
		return false, fmt.Errorf("malformed event: %w", err)
	}
	if present(chunk.Error) {
		return false, parseError(0, data)
	}
	d.response, d.blocked = cmp.Or(d.response, Response{chunk.ID, chunk.Model}), cmp.Or(d.blocked, chunk.Feedback.BlockReason)
	if u := chunk.Usage; u.Prompt > 0 {
		d.usage = cacheDetails{Read: u.Cached}.usage(u.Prompt+u.ToolPrompt, u.Candidates+u.Thoughts)
	}
	if len(chunk.Candidates) == 0 {
		return false, nil
	}
	d.finish = cmp.Or(chunk.Candidates[0].FinishReason, d.finish)
	for _, p := range chunk.Candidates[0].Content.Parts {
		d.add(p)
		if p.Thought {
			onDelta("", p.Text)
		} else {
			onDelta(p.Text, "")
		}
	}
	return false, nil
}

func (d *geminiDecoder) whole(body []byte) error {
	_, err := d.event(body, ignoreDeltas)
	return err
}

// add keeps a signed part by itself, since a signature has to go back on the part that it came with.
func (d *geminiDecoder) add(p geminiPart) {
	plainText := func(p geminiPart) bool { return p.Call == nil && p.Signature == "" }
	if plainText(p) && p.Text == "" {
		return
	}
	last := len(d.blocks) - 1
	if last < 0 || !plainText(p) || !plainText(d.blocks[last].geminiPart) || d.blocks[last].Thought != p.Thought {
		d.blocks = append(d.blocks, &geminiBlock{geminiPart: p})
	}
	d.blocks[len(d.blocks)-1].content.WriteString(p.Text)
}

func (d *geminiDecoder) progress() progress {
	p := progress{usage: d.usage}
	for _, b := range d.blocks {
		p.output += textTokens(b.content.String())
		switch {
		case b.Call != nil:
			p.output += textTokens(string(b.Call.Args))
		case !b.Thought:
			p.text += b.content.String()
		}
	}
	return p
}

func (d *geminiDecoder) reply() *decoded {
	if d.finish == "" && d.blocked == "" {
		return nil
	}
	r := &decoded{usage: d.usage, response: d.response}
	r.stop, r.stopDetails = d.stopReason()
	var parts []part
	opaque := false
	for _, b := range d.blocks {
		content := validText(b.content.String())
		opaque = opaque || b.Signature != ""
		switch {
		case b.Call != nil:
			r.calls = append(r.calls, &harnessv1.ToolUse{Id: b.Call.ID, Name: b.Call.Name, Arguments: string(b.Call.Args)})
			parts = append(parts, part{Call: true, Signature: b.Signature})
		case b.Thought:
			r.reasoning += content
			parts = append(parts, part{Raw: marshal(geminiPart{Text: content, Thought: true, Signature: b.Signature})})
		default:
			r.text += content
			parts = append(parts, part{Length: len(content), Signature: b.Signature})
		}
	}
	if opaque {
		r.replay = marshal(parts)
	}
	return r
}

func (d *geminiDecoder) stopReason() (stop harnessv1.StopReason, details string) {
	switch {
	case d.blocked != "":
		return stopRefusal, d.blocked
	case d.finish == "MAX_TOKENS":
		return stopLength, ""
	case meansMalformed(d.finish):
		return stopMalformed, ""
	case meansRefusal(d.finish), d.finish == "MODEL_ARMOR":
		return stopRefusal, d.finish
	}
	return stopEnd, ""
}
