package model

import (
	"net/http"
	"strings"

	"github.com/segmentio/encoding/json"

	"github.com/piharness/pi-harness/internal/core/config"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// A protocol is one wire format. Its encoders write list items, each after a comma.
type protocol interface {
	path(base string) string
	ids(e *endpoint) idRule
	// head writes the request up to the opening of its message list, and any first item.
	head(w *buffer, e *endpoint, p preamble)
	user(w *buffer, text string, images []image)
	assistant(w *buffer, e *endpoint, t turn)
	// results writes the answers to all the calls of one turn.
	results(w *buffer, results []result)
	decoder() decoder
	// inspect reads a request that another program wrote.
	inspect(in *Inspection, body document)
}

var protocols = map[string]protocol{
	config.OpenAIChat:        chat{},
	config.OpenAIResponses:   responses{},
	config.AnthropicMessages: anthropic{},
	config.Gemini:            gemini{},
}

// A decoder assembles one reply from the data of its events.
type decoder interface {
	// event reports whether the stream has said its last. It returns a *providerError for an error in the stream.
	event(data []byte, onDelta func(text, reasoning string)) (last bool, err error)
	// whole takes a response that was not streamed.
	whole(body []byte) error
	// reply is nil if the stream did not end properly.
	reply() *decoded
	// progress is how far the stream came, whether or not it ended properly.
	progress() progress
}

// progress is what an unfinished reply had produced.
type progress struct {
	text string
	// output estimates the tokens of its text, reasoning and calls.
	output int64
	// usage is what the provider had reported so far, and may be nil.
	usage *harnessv1.Usage
}

// decoded is a reply before it is checked and priced.
type decoded struct {
	text, reasoning string
	calls           []*harnessv1.ToolUse
	replay          []byte
	// stop is unspecified if the provider gave no reason.
	stop        harnessv1.StopReason
	stopDetails string
	response    Response
	usage       *harnessv1.Usage
}

const (
	stopEnd       = harnessv1.StopReason_STOP_REASON_END
	stopToolUse   = harnessv1.StopReason_STOP_REASON_TOOL_USE
	stopLength    = harnessv1.StopReason_STOP_REASON_LENGTH
	stopRefusal   = harnessv1.StopReason_STOP_REASON_REFUSAL
	stopMalformed = harnessv1.StopReason_STOP_REASON_MALFORMED_CALL
	stopUnknown   = harnessv1.StopReason_STOP_REASON_UNSPECIFIED
)

// The types below hold only what every provider accepts: valid ids, names and JSON, and no empty text.

type preamble struct {
	settings *harnessv1.ModelSettings
	system   string
	tools    []tool
	cacheKey string
}

type tool struct{ name, description, parameters string }

type turn struct {
	text, reasoning string
	calls           []call
	// replay is the reply's provider data, if this API and model made it.
	replay []byte
}

type call struct{ id, name, arguments string }

type result struct {
	id, name, text string
	images         []image
	isError        bool
}

type image struct {
	mediaType string
	data      []byte
}

// A part records one block of a reply, so that opaque blocks can be replayed in their places
// without storing the text and the calls twice.
type part struct {
	Raw json.RawMessage `json:"raw,omitempty"`
	// Length is how much of the message's text the block holds.
	Length int    `json:"length,omitempty"`
	Call   bool   `json:"call,omitempty"`
	ID     string `json:"id,omitempty"`
	Phase  string `json:"phase,omitempty"`
	// Signature is Gemini's, which comes with a call or with text.
	Signature string `json:"signature,omitempty"`

	text string
	call call
}

// parts lays a turn out as it was received. If its text or calls have been changed since, the opaque blocks are dropped.
func (t turn) parts() []part {
	var parts []part
	if len(t.replay) > 0 && json.Unmarshal(t.replay, &parts) == nil && t.fill(parts) {
		return parts
	}
	parts = []part{{text: t.text}}
	for _, c := range t.calls {
		parts = append(parts, part{Call: true, call: c})
	}
	return parts
}

func (t turn) fill(parts []part) bool {
	for i, p := range parts {
		if p.Length < 0 || p.Length > len(t.text) || p.Call && len(t.calls) == 0 {
			return false
		}
		parts[i].text, t.text = t.text[:p.Length], t.text[p.Length:]
		if p.Call {
			parts[i].call, t.calls = t.calls[0], t.calls[1:]
		}
	}
	return t.text == "" && len(t.calls) == 0
}

func bearer(header http.Header, key string) {
	if key != "" {
		header.Set("Authorization", "Bearer "+key)
	}
}

// withSuffix also takes a base URL that has the suffix already.
func withSuffix(base, suffix string) string { return strings.TrimSuffix(base, suffix) + suffix }

func ignoreDeltas(_, _ string) {}

func blank(s string) bool { return strings.TrimSpace(s) == "" }

func marshal(v any) []byte {
	// The values are plain structs, and JSON that has been parsed once.
	data, _ := json.Marshal(v)
	return data
}
