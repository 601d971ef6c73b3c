// Package pisession speaks the formats of the Pi coding agent: its messages, and its session file (JSONL, version 3).
package pisession

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Provider is what Pi calls the harness's models.
const Provider = "pi-harness"

// The stop reasons of a message that holds no reply. Pi keeps these, and sends them to no model.
const (
	StopError   = "error"
	StopAborted = "aborted"
)

// Message is a user's, an assistant's or a tool result, in Pi's form.
type Message struct {
	Role      string  `json:"role"`
	Content   Content `json:"content"`
	Timestamp int64   `json:"timestamp"`

	API          string `json:"api,omitempty"`
	Provider     string `json:"provider,omitempty"`
	Model        string `json:"model,omitempty"`
	Usage        *Usage `json:"usage,omitempty"`
	StopReason   string `json:"stopReason,omitempty"`
	ErrorMessage string `json:"errorMessage,omitempty"`

	ToolCallID string `json:"toolCallId,omitempty"`
	ToolName   string `json:"toolName,omitempty"`
	IsError    *bool  `json:"isError,omitempty"`
}

// Content is a message's blocks.
type Content []Block

// Block is text, an image, thinking or a tool call.
type Block struct {
	Type      string          `json:"type"`
	Text      *string         `json:"text,omitempty"`
	Thinking  string          `json:"thinking,omitempty"`
	Data      []byte          `json:"data,omitempty"`
	MimeType  string          `json:"mimeType,omitempty"`
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
}

// Usage is what a reply took.
type Usage struct {
	Input       int64              `json:"input"`
	Output      int64              `json:"output"`
	CacheRead   int64              `json:"cacheRead"`
	CacheWrite  int64              `json:"cacheWrite"`
	TotalTokens int64              `json:"totalTokens"`
	Cost        map[string]float64 `json:"cost"`
}

// UnmarshalJSON also takes the bare string that Pi allows in place of one text block.
func (c *Content) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]Block)(c))
	}
	*c = Content{{Type: "text"}}
	return json.Unmarshal(data, &(*c)[0].Text)
}

// ContentOf returns the blocks of some text and images. It is never nil.
func ContentOf(text string, images []*harnessv1.Image) Content {
	content := Content{}
	if text != "" {
		content = append(content, Block{Type: "text", Text: &text})
	}
	for _, image := range images {
		content = append(content, Block{Type: "image", Data: image.GetData(), MimeType: image.GetMediaType()})
	}
	return content
}

// IsObject reports whether a model's arguments are what Pi can hold: one JSON object.
func IsObject(arguments string) bool {
	return strings.HasPrefix(strings.TrimSpace(arguments), "{") && json.Valid([]byte(arguments))
}

// Assistant turns a model's reply into Pi's form. Malformed arguments become none.
func Assistant(reply *harnessv1.ModelReply, model string) Message {
	said, spent := reply.GetMessage(), reply.GetUsage()
	message := Message{
		Role: "assistant", Content: ContentOf(said.GetText(), nil), API: Provider, Provider: Provider, Model: model, StopReason: "stop",
		Usage: &Usage{
			Input: spent.GetInputTokens(), Output: spent.GetOutputTokens(), CacheRead: spent.GetCacheReadTokens(), CacheWrite: spent.GetCacheWriteTokens(),
			TotalTokens: spent.GetInputTokens() + spent.GetOutputTokens() + spent.GetCacheReadTokens() + spent.GetCacheWriteTokens(),
			Cost:        map[string]float64{"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": spent.GetCostUsd()},
		},
	}
	if said.GetReasoning() != "" {
		message.Content = slices.Insert(message.Content, 0, Block{Type: "thinking", Thinking: said.GetReasoning()})
	}
	for _, use := range said.GetToolUses() {
		call := Block{Type: "toolCall", ID: use.GetId(), Name: use.GetName(), Arguments: json.RawMessage("{}")}
		if IsObject(use.GetArguments()) {
			call.Arguments = json.RawMessage(use.GetArguments())
		}
		message.Content, message.StopReason = append(message.Content, call), "toolUse"
	}
	if reply.GetStopReason() == harnessv1.StopReason_STOP_REASON_LENGTH {
		message.StopReason = "length"
	}
	return message
}

// Conversation returns what Pi would have a model sent, without reasoning, which Pi holds unsigned.
func Conversation(messages []Message) []*harnessv1.Message {
	var conversation []*harnessv1.Message
	for _, m := range messages {
		if m.StopReason == StopError || m.StopReason == StopAborted || m.Role == "user" && len(m.Content) == 0 {
			continue
		}
		role := map[string]harnessv1.Role{"assistant": harnessv1.Role_ROLE_ASSISTANT, "toolResult": harnessv1.Role_ROLE_TOOL}[m.Role]
		message := &harnessv1.Message{Role: cmp.Or(role, harnessv1.Role_ROLE_USER), ToolUseId: m.ToolCallID, IsError: m.IsError != nil && *m.IsError}
		var texts []string
		for _, block := range m.Content {
			switch {
			case block.Text != nil:
				texts = append(texts, *block.Text)
			case block.Type == "image":
				message.Images = append(message.Images, &harnessv1.Image{MediaType: block.MimeType, Data: block.Data})
			case block.Type == "toolCall":
				message.ToolUses = append(message.ToolUses, &harnessv1.ToolUse{Id: block.ID, Name: block.Name, Arguments: string(block.Arguments)})
			}
		}
		message.Text = strings.Join(texts, "\n\n")
		conversation = append(conversation, message)
	}
	return conversation
}

// SharedPrefix counts the leading messages that two conversations share. It overlooks what a trip through Pi does not
// keep: reasoning, and the spelling of arguments.
func SharedPrefix(a, b []*harnessv1.Message) int {
	sameCall := func(a, b *harnessv1.ToolUse) bool { return a.GetId() == b.GetId() && a.GetName() == b.GetName() }
	sameImage := func(a, b *harnessv1.Image) bool { return slices.Equal(a.GetData(), b.GetData()) }
	for i := range min(len(a), len(b)) {
		x, y := a[i], b[i]
		if x.GetRole() != y.GetRole() || x.GetText() != y.GetText() || x.GetToolUseId() != y.GetToolUseId() || x.GetIsError() != y.GetIsError() ||
			!slices.EqualFunc(x.GetToolUses(), y.GetToolUses(), sameCall) || !slices.EqualFunc(x.GetImages(), y.GetImages(), sameImage) {
			return i
		}
	}
	return min(len(a), len(b))
}
