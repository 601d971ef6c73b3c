package scripted

import (
	"context"
	"fmt"
	"hash/crc32"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/segmentio/encoding/json"
)

// The protocols, as harness.yaml names them.
const (
	Chat      = "openai-chat"
	Responses = "openai-responses"
	Messages  = "anthropic-messages"
	Gemini    = "gemini"
)

// The roles of messages.
const (
	User      = "user"
	Assistant = "assistant"
	Tool      = "tool"
)

// Request is a model request in the same form for every protocol.
type Request struct {
	API, Model string
	Stream     bool
	// System is the system prompt, followed by any system messages.
	System string
	// Tools names the tools on offer. One in a namespace is NAMESPACE__NAME.
	Tools []string
	// Messages leaves out the system prompt, and has one message for each tool result.
	Messages []Message

	// Items holds the request's own message list, each as it was sent.
	Items  []json.RawMessage
	Path   string
	Body   []byte
	Header http.Header
	// Context ends when the client goes away. A script that blocks should watch it.
	Context context.Context
	// Refused is why the request never reached the script, if it did not.
	Refused string

	toolsJSON []byte
	// declared holds the tools by their names in Tools.
	declared map[string]declaration
	// counting is set when the request asks only for its size.
	counting bool
}

// Message is one message of a request.
type Message struct {
	Role, Text string
	Images     int
	// Calls and Thinking are an assistant's.
	Calls    []ToolCall
	Thinking string
	// CallID and IsError are a tool result's. OpenAI's protocols do not carry IsError.
	CallID  string
	IsError bool

	signature string
	// item is where in Items the message starts.
	item int
}

// ToolCall is a call in a request or a reply.
type ToolCall struct {
	// ID may be left empty in a reply.
	ID, Name string
	// Arguments is JSON text. In a request, a free-form call has {"input": TEXT}.
	Arguments string
}

var agentName = regexp.MustCompile(`^You are the ([\w-]+)`)

// Agent is NAME when the system prompt starts with "You are the NAME", as the built-in ones do.
func (r *Request) Agent() string {
	if m := agentName.FindStringSubmatch(r.System); m != nil {
		return m[1]
	}
	return ""
}

// Step counts the replies so far: it is 0 in a conversation's first request.
func (r *Request) Step() int {
	steps := 0
	for i := range r.Messages {
		if r.Messages[i].Role == Assistant {
			steps++
		}
	}
	return steps
}

// Offers reports whether the tool is on offer.
func (r *Request) Offers(tool string) bool { return slices.Contains(r.Tools, tool) }

// Brief is the text of the first user message.
func (r *Request) Brief() string {
	for _, m := range r.Messages {
		if m.Role == User {
			return m.Text
		}
	}
	return ""
}

// Last is the newest message.
func (r *Request) Last() Message {
	if len(r.Messages) == 0 {
		return Message{}
	}
	return r.Messages[len(r.Messages)-1]
}

// LastResult is the text of the newest tool result.
func (r *Request) LastResult() string { return r.lastText(Tool) }

// LastUser is the text of the newest user message.
func (r *Request) LastUser() string { return r.lastText(User) }

func (r *Request) lastText(role string) string {
	for _, m := range slices.Backward(r.Messages) {
		if m.Role == role {
			return m.Text
		}
	}
	return ""
}

// Mentions reports whether any message holds the text.
func (r *Request) Mentions(text string) bool {
	return slices.ContainsFunc(r.Messages, func(m Message) bool { return strings.Contains(m.Text, text) })
}

// Tokens is the request's size: a token for four bytes of text, and a thousand for an image.
func (r *Request) Tokens() int {
	size := len(r.System) + len(r.toolsJSON)
	for _, m := range r.Messages {
		size += 16 + len(m.Text) + len(m.Thinking) + 4000*m.Images
		for _, c := range m.Calls {
			size += len(c.Name) + len(c.Arguments)
		}
	}
	return (size + 3) / 4
}

// decode parses without copying, since the body outlives what points into it and never changes.
func decode(data []byte, into any) error {
	_, err := json.Parse(data, into, json.ZeroCopy)
	return err
}

// content reads a message's content, a string or a list of blocks, in any of the protocols.
func content(value any) (text string, images int) {
	switch v := value.(type) {
	case string:
		return v, 0
	case []any:
		for _, item := range v {
			block, _ := item.(map[string]any)
			if kind, _ := block["type"].(string); strings.Contains(kind, "image") {
				images++
			}
			part, _ := block["text"].(string)
			text += part
		}
	}
	return text, images
}

// envelope is what OpenAI's and Anthropic's requests have in common.
type envelope struct {
	Model        string            `json:"model"`
	Stream       bool              `json:"stream"`
	MaxTokens    int               `json:"max_tokens"`
	Tools        json.RawMessage   `json:"tools"`
	System       any               `json:"system"`
	Instructions string            `json:"instructions"`
	Messages     []json.RawMessage `json:"messages"`
	Input        []json.RawMessage `json:"input"`
}

func (r *Request) open() (*envelope, error) {
	var e envelope
	if err := decode(r.Body, &e); err != nil {
		return nil, err
	}
	r.Model, r.Stream, r.toolsJSON, r.Items = e.Model, e.Stream, e.Tools, e.Messages
	if r.API == Responses {
		r.Items = e.Input
	}
	r.System, _ = content(e.System)
	r.System += e.Instructions
	r.Messages = make([]Message, 0, len(r.Items))
	return &e, r.declareAll()
}

// replyID differs from one request to the next, since agents join replies that share an id.
func (r *Request) replyID(prefix string) string {
	return fmt.Sprintf("%s_scripted_%d_%08x", prefix, r.Step(), crc32.ChecksumIEEE(r.Body))
}
