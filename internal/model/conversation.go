package model

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"

	"github.com/piharness/pi-harness/internal/config"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Conversation is one session's history in its provider's format. It is not safe for concurrent use.
//
// Whatever is appended, the request is one that providers accept: each call is followed by exactly one result.
type Conversation struct {
	endpoint  *endpoint
	transport *http.Transport
	settings  *harnessv1.ModelSettings

	// body is the request up to the end of its last settled message. Its bytes never change, so a request
	// that is still being sent may share them.
	body buffer
	// open holds the newest turn's calls until each has its result. Messages that come meanwhile wait in held.
	open []openCall
	held []*harnessv1.Message

	idRule  idRule
	usedIDs map[string]bool
	calls   int
	// toolNames gives the real names of the tools that go by others on the wire.
	toolNames map[string]string
	// tokens is an estimate, for servers that report no usage.
	tokens int64
}

type openCall struct {
	id, wireID string
	result     *harnessv1.Message
}

// NewConversation starts an empty conversation. Requests with one cacheKey are routed to the same prompt cache.
// If the configuration now gives the settings' name to another model, that model is used.
func (r *Registry) NewConversation(settings *harnessv1.ModelSettings, system string, tools []*harnessv1.ToolSpec, cacheKey string) (*Conversation, error) {
	e, err := r.endpoint(settings.GetName())
	if err != nil {
		return nil, err
	}
	if settings.GetApi() != e.API || settings.GetModel() != e.Model.Model {
		settings = e.settings()
	}
	c := newConversation(e, settings, system, tools, cacheKey)
	c.transport = r.transport
	return c, nil
}

// CacheKey is the cache key of a session. Forks share it, as they do their prefixes: lineage is the first task of their line.
func CacheKey(lineage, session string) string { return lineage + ":" + session }

// Rebuild returns the body of a request that was made with these settings. It needs no key. The configuration supplies
// only what settings leave out: the provider's dialect, which its address decides, and whether the model takes images.
func Rebuild(cfg *config.Config, settings *harnessv1.ModelSettings, system string, tools []*harnessv1.ToolSpec, cacheKey string, messages []*harnessv1.Message) ([]byte, error) {
	e := &endpoint{url: &url.URL{}, protocol: protocols[cmp.Or(settings.GetApi(), config.OpenAIChat)]}
	if e.protocol == nil {
		return nil, fmt.Errorf("the request was made with the unknown api %q", settings.GetApi())
	}
	// A model that is no longer configured is written in the plain dialect.
	if _, m, err := cfg.ModelNamed(settings.GetName()); err == nil {
		e.Model = m
	}
	if base, err := url.Parse(e.BaseURL); err == nil {
		e.url = base
	}
	e.API, e.Model.Model = settings.GetApi(), settings.GetModel()
	c := newConversation(e, settings, system, tools, cacheKey)
	c.Append(messages...)
	return c.Request(), nil
}

func newConversation(e *endpoint, settings *harnessv1.ModelSettings, system string, tools []*harnessv1.ToolSpec, cacheKey string) *Conversation {
	c := &Conversation{
		endpoint: e, settings: settings,
		idRule: e.protocol.ids(e), usedIDs: map[string]bool{}, toolNames: map[string]string{}, tokens: textTokens(system),
	}
	p := preamble{settings: settings, system: system, cacheKey: cacheKey}
	if len(cacheKey) > 64 {
		p.cacheKey = digest(cacheKey)
	}
	for _, t := range tools {
		name := wireName(t.Name)
		if name != t.Name {
			c.toolNames[name] = t.Name
		}
		p.tools = append(p.tools, tool{name, t.Description, objectOr(t.Parameters, `{"type":"object","properties":{}}`)})
		c.tokens += textTokens(t.Description) + textTokens(t.Parameters)
	}
	e.protocol.head(&c.body, e, p)
	return c
}

// Append adds messages to the history. They must not be changed afterwards.
func (c *Conversation) Append(msgs ...*harnessv1.Message) {
	for _, msg := range msgs {
		c.tokens += EstimateTokens(msg)
		if msg.GetRole() == harnessv1.Role_ROLE_ASSISTANT {
			c.settle()
			c.appendTurn(msg)
			continue
		}
		i := slices.IndexFunc(c.open, func(o openCall) bool { return o.result == nil && o.id == msg.GetToolUseId() })
		if msg.GetRole() == harnessv1.Role_ROLE_TOOL && i >= 0 {
			c.open[i].result = msg
		} else {
			c.held = append(c.held, msg)
		}
		if !slices.ContainsFunc(c.open, func(o openCall) bool { return o.result == nil }) {
			c.settle()
		}
	}
}

func (c *Conversation) appendTurn(msg *harnessv1.Message) {
	t := turn{text: msg.Text, reasoning: msg.Reasoning}
	if data := msg.ProviderData; data.GetApi() == c.settings.Api && data.GetModel() == c.settings.Model {
		t.replay = data.GetData()
	}
	if !c.idRule.unique {
		clear(c.usedIDs)
	}
	for _, use := range msg.ToolUses {
		id := c.wireID(use.Id)
		t.calls = append(t.calls, call{id, wireName(use.Name), objectOr(use.Arguments, "{}")})
		c.open = append(c.open, openCall{id: use.Id, wireID: id})
	}
	if len(t.calls) == 0 && blank(t.text) {
		t = turn{text: "(no reply)"}
	}
	c.endpoint.protocol.assistant(&c.body, c.endpoint, t)
}

func (c *Conversation) settle() {
	c.writeUnsettled(&c.body)
	c.open, c.held = nil, nil
}

func (c *Conversation) writeUnsettled(w *buffer) {
	e := c.endpoint
	if len(c.open) > 0 {
		results := make([]result, len(c.open))
		for i, o := range c.open {
			results[i] = result{id: o.wireID, text: "This call was interrupted and has no result.", isError: true}
			if o.result != nil {
				results[i].text, results[i].images = e.content(o.result, "(no output)")
				results[i].isError = o.result.IsError
			}
		}
		e.protocol.results(w, results)
	}
	for _, msg := range c.held {
		text, images := e.content(msg, "(empty message)")
		if msg.GetRole() == harnessv1.Role_ROLE_TOOL {
			text = "The result of an earlier tool call:\n" + text
		}
		e.protocol.user(w, text, images)
	}
}

// pieces is the request body, in two pieces.
func (c *Conversation) pieces() net.Buffers {
	// The tail starts with the body's last byte, which tells an encoder whether a comma is due.
	split := len(c.body.bytes) - 1
	tail := buffer{bytes: []byte{c.body.bytes[split]}}
	c.writeUnsettled(&tail)
	return net.Buffers{c.body.bytes[:split], tail.raw("]}").bytes}
}

// Request is a copy of the exact body that Ask would send.
func (c *Conversation) Request() []byte { return slices.Concat(c.pieces()...) }
