// Package history folds a session's events into what its model is sent.
//
// The orchestrator asks the model from this fold and the gateway rebuilds past requests from it, so the two cannot differ.
package history

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/model"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// History is what the model is sent. Only Apply changes it.
type History struct {
	Model    *harnessv1.ModelSettings
	System   string
	Tools    []*harnessv1.ToolSpec
	Messages []*harnessv1.Message
	// Edition rises whenever anything but an append happens, so that a driver knows when its encoding is stale.
	Edition int

	// Instructions holds what the harness and people asked for, which no compaction may reword.
	Instructions []string
	Summary      string
	// Tokens is the provider's last count, plus estimates for what came after.
	Tokens int64
	// Cached is how many of them the provider last said were in its prompt cache.
	Cached int64

	lastOrigin string
	briefing   string
	pending
}

func (h *History) start(start *harnessv1.SessionStart) {
	h.System, h.Tools, h.briefing = start.GetSystemPrompt(), start.GetTools(), start.GetBriefing()
	h.rewritten()
}

// Hooked reports whether the newest message is a hook's.
func (h *History) Hooked() bool { return h.lastOrigin == FromHook }

func (h *History) add(message *harnessv1.Message, origin string) {
	h.Messages, h.lastOrigin = append(h.Messages, message), origin
	h.Tokens += model.EstimateTokens(message)
}

func (h *History) addUser(m *harnessv1.MessageUser) {
	message := m.GetMessage()
	if m.GetOrigin() == FromHandoff && h.briefing != "" {
		// It stays out of Instructions, since the files in it will change.
		message = proto.CloneOf(message)
		message.Text, h.briefing = message.Text+h.briefing, ""
	}
	h.add(message, m.GetOrigin())
	if m.GetOrigin() == FromHandoff && len(h.Instructions) < 2 {
		h.Instructions = append(h.Instructions, m.GetMessage().GetText())
	} else if m.GetOrigin() == FromHandoff {
		h.Instructions[1] = m.GetMessage().GetText()
	}
}

func (h *History) addReply(reply *harnessv1.ModelReply) {
	usage := reply.GetUsage()
	prompt := model.PromptTokens(usage)
	h.Cached = usage.GetCacheReadTokens() + usage.GetCacheWriteTokens()
	if prompt == 0 {
		h.add(reply.GetMessage(), "")
		return
	}
	h.Messages, h.lastOrigin = append(h.Messages, reply.GetMessage()), ""
	h.Tokens = prompt + usage.GetOutputTokens()
}

// addInterrupted keeps the start of a reply that was stopped. Providers refuse a conversation that ends in a reply, so a note follows it.
func (h *History) addInterrupted(text string) {
	h.add(&harnessv1.Message{Role: harnessv1.Role_ROLE_ASSISTANT, Text: text}, "")
	h.add(&harnessv1.Message{Role: harnessv1.Role_ROLE_USER, Text: "[Your reply was interrupted there. Any tool call in it did not run.]"}, "")
}

func (h *History) addResult(use *harnessv1.ToolUse, result *harnessv1.ToolResult) {
	h.add(&harnessv1.Message{
		Role: harnessv1.Role_ROLE_TOOL, ToolUseId: use.GetId(),
		Text: result.GetOutput(), Images: result.GetImages(), IsError: result.GetIsError(),
	}, "")
}

// rewritten follows any change to what was already sent. Signed reasoning is bound to the old prefix, and the
// provider's last count describes a conversation that no longer exists.
func (h *History) rewritten() {
	h.Edition++
	h.Tokens, h.Cached = h.overhead(), 0
	messages := make([]*harnessv1.Message, len(h.Messages))
	for i, message := range h.Messages {
		messages[i] = model.WithoutReasoning(message)
		h.Tokens += model.EstimateTokens(messages[i])
	}
	h.Messages = messages
}

func (h *History) overhead() int64 {
	tokens := EstimateText(h.System)
	for _, tool := range h.Tools {
		tokens += EstimateText(tool.GetDescription()) + EstimateText(tool.GetParameters())
	}
	return tokens
}

// EstimateText estimates the tokens of a message that holds only text.
func EstimateText(text string) int64 { return model.EstimateTokens(&harnessv1.Message{Text: text}) }

// rewind follows an outside worker, which owns its conversation.
func (h *History) rewind(question *harnessv1.ModelQuestion) {
	keep := min(max(int(question.GetKeep()), 0), len(h.Messages))
	if keep < len(h.Messages) || question.SystemPrompt != nil {
		h.Messages = slices.Clone(h.Messages[:keep])
		h.Edition++
	}
	if question.SystemPrompt != nil {
		h.System, h.Tools = question.GetSystemPrompt(), question.GetTools()
	}
	for _, message := range question.GetMessages() {
		h.add(message, "")
	}
}

// newestResults returns the index of the first of the tool results that answer the newest reply.
func (h *History) newestResults() (from int, found bool) {
	for i, message := range slices.Backward(h.Messages) {
		switch message.GetRole() {
		case harnessv1.Role_ROLE_ASSISTANT:
			return i + 1, found
		case harnessv1.Role_ROLE_TOOL:
			found = true
		}
	}
	return 0, false
}

// EndsInResults reports whether tool results follow the newest reply.
func (h *History) EndsInResults() bool {
	_, found := h.newestResults()
	return found
}

// withholdResults takes out the newest tool results, which the provider would not accept.
func (h *History) withholdResults(why string) {
	from, _ := h.newestResults()
	h.Messages = slices.Clone(h.Messages)
	for i := from; i < len(h.Messages); i++ {
		if result := h.Messages[i]; result.GetRole() == harnessv1.Role_ROLE_TOOL {
			h.Messages[i] = &harnessv1.Message{
				Role: result.GetRole(), ToolUseId: result.GetToolUseId(), IsError: result.GetIsError(),
				Text: "[The call ran, but its result is withheld because the model provider refused the request: " + Clip(why, 400) + "]",
			}
		}
	}
	h.rewritten()
}

func (h *History) compact(c *harnessv1.ContextCompact) {
	h.Summary = c.GetSummary()
	messages := []*harnessv1.Message{{Role: harnessv1.Role_ROLE_USER, Text: h.preamble()}}
	for _, kept := range h.Messages[len(h.Messages)-int(c.GetKeptMessages()):] {
		if limit := int(c.GetResultLimit()); limit > 0 && kept.GetRole() == harnessv1.Role_ROLE_TOOL {
			kept = proto.CloneOf(kept)
			kept.Text, kept.Images = Clip(kept.GetText(), limit), nil
		}
		messages = append(messages, kept)
	}
	h.Messages = messages
	h.rewritten()
}

func (h *History) preamble() string {
	var text string
	for _, asked := range h.Instructions {
		text += asked + "\n\n"
	}
	return text + "The earlier part of this conversation was replaced by this summary:\n\n<summary>\n" + h.Summary + "\n</summary>"
}

// Clip shortens text to about limit bytes by cutting out its middle.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	head, tail := text[:limit/2], text[len(text)-limit/2:]
	return strings.ToValidUTF8(head, "") + fmt.Sprintf("\n[… %d bytes cut …]\n", len(text)-limit) + strings.ToValidUTF8(tail, "")
}
