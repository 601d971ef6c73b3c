package model

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/segmentio/encoding/json"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	imageTokens   = 1600
	framingTokens = 4
	// Anthropic's limit of 5 MiB, the lowest, counts the base64 form.
	maxImageBytes = 5 << 20 / 4 * 3
)

// WithoutReasoning is msg less what a provider bound to the messages before it. Use it on every message
// that outlives a change to those, as in a compaction. It leaves msg as it is.
func WithoutReasoning(msg *harnessv1.Message) *harnessv1.Message {
	if msg.GetProviderData() == nil && msg.GetReasoning() == "" {
		return msg
	}
	return &harnessv1.Message{Role: msg.Role, Text: msg.Text, Images: msg.Images, ToolUses: msg.ToolUses, ToolUseId: msg.ToolUseId, IsError: msg.IsError}
}

// EstimateTokens guesses a message's size: four ASCII characters to a token, and one Chinese character.
func EstimateTokens(msg *harnessv1.Message) int64 {
	tokens := framingTokens + textTokens(msg.GetText()) + textTokens(msg.GetReasoning()) + imageTokens*int64(len(msg.GetImages()))
	for _, use := range msg.GetToolUses() {
		tokens += framingTokens + textTokens(use.GetName()) + textTokens(use.GetArguments())
	}
	return tokens
}

func textTokens(text string) int64 {
	runes := utf8.RuneCountInString(text)
	return int64(2*runes+3*(len(text)-runes)+7) / 8
}

// content is a message's text and the images that can be sent. A note stands for each of the others,
// since one refused image would be refused again on every later step.
func (e *endpoint) content(msg *harnessv1.Message, ifEmpty string) (text string, images []image) {
	text = msg.GetText()
	for _, i := range msg.GetImages() {
		mediaType, why := http.DetectContentType(i.GetData()), ""
		switch {
		case e.Images != nil && !*e.Images:
			why = "this model cannot see images"
		case !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mediaType):
			why = "it is not PNG, JPEG, GIF or WebP"
		case len(i.Data) > maxImageBytes:
			why = "it is larger than 3.75 MiB"
		default:
			images = append(images, image{mediaType, i.Data})
			continue
		}
		text += fmt.Sprintf("\n[An image is left out: %s.]", why)
	}
	switch {
	case !blank(text):
		return text, images
	case len(images) > 0:
		return "(image)", images
	default:
		return ifEmpty, nil
	}
}

// objectOr is text if that is a JSON object. Servers parse the arguments of past calls and refuse anything else.
func objectOr(text, otherwise string) string {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "{") && utf8.ValidString(text) && json.Valid([]byte(text)) {
		return text
	}
	return otherwise
}

func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
