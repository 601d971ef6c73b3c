package model

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"weak"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Conversation is one session's history. It is not safe for concurrent use.
//
// Whatever is appended, the request is one that providers accept: each call is followed by exactly one result.
type Conversation struct {
	// Cached is how many tokens the provider's prompt cache is thought to hold. Only estimates use it.
	Cached int64

	// Response is what the provider called its newest response.
	Response Response

	endpoint *endpoint
	registry *Registry
	preamble
	// toolNames gives the real names of the tools that go by others on the wire.
	toolNames map[string]string

	// forwardedTokens is the size of a request that another program wrote, whose messages are not held here.
	forwardedTokens int64

	messages []*harnessv1.Message
	// encoded lets a quick step encode only what is new. It is weak, so that a session which waits holds its history once.
	encoded weak.Pointer[encoding]
}

// Response identifies a provider's response, for traces.
type Response struct{ ID, Model string }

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
	if e.Script != "" {
		e.header.Set(scripted.SessionHeader, cacheKey)
	}
	c := newConversation(e, settings, system, tools, cacheKey)
	c.registry = r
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
	c := &Conversation{endpoint: e, preamble: preamble{settings: settings, system: system, cacheKey: cacheKey}, toolNames: map[string]string{}}
	if len(cacheKey) > 64 {
		c.cacheKey = digest(cacheKey)
	}
	for _, t := range tools {
		name := wireName(t.Name)
		if name != t.Name {
			c.toolNames[name] = t.Name
		}
		c.tools = append(c.tools, tool{name, t.Description, adaptSchema(objectOr(t.Parameters, `{"type":"object","properties":{}}`), settings.GetModel())})
	}
	return c
}

// Append adds messages to the history. They must not be changed afterwards.
func (c *Conversation) Append(msgs ...*harnessv1.Message) { c.messages = append(c.messages, msgs...) }

// Prompt returns the system prompt and the history, which must not be changed.
func (c *Conversation) Prompt() (system string, messages []*harnessv1.Message) {
	return c.system, c.messages
}

// callCount numbers the ids of calls that come without one.
func (c *Conversation) callCount() (n int) {
	for _, msg := range c.messages {
		n += len(msg.GetToolUses())
	}
	return n
}

// pieces is the request's body.
func (c *Conversation) pieces() net.Buffers {
	encoded := c.encoded.Value()
	if encoded == nil {
		encoded = newEncoding(c.endpoint, c.preamble)
		c.encoded = weak.Make(encoded)
	}
	for _, msg := range c.messages[encoded.count:] {
		encoded.add(msg)
	}
	return encoded.pieces()
}

// Request is a copy of the exact body that Ask would send.
func (c *Conversation) Request() []byte { return slices.Concat(c.pieces()...) }
