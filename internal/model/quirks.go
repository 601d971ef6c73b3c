package model

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"weak"

	"github.com/piharness/pi-harness/internal/core/config"
)

// quirks are what only a refusal reveals about a model's server. A process learns each once.
type quirks struct {
	// noSummaries is set for an OpenAI organisation that is not verified.
	noSummaries atomic.Bool
	// cacheInBlocks is set for a gateway that takes no top-level cache_control.
	cacheInBlocks atomic.Bool
	// chatOnly is set for a server that has no Responses API, when the configuration did not ask for that.
	chatOnly atomic.Bool
}

var (
	saysNoSummaries  = anyOf(`reasoning[. ]summar`)
	saysCacheControl = anyOf(`cache_control`)
)

// errAskAgain means that a request was turned away for something that has now been put right.
var errAskAgain = errors.New("ask again")

// adapt reports whether the same conversation may be accepted if it is sent again.
func (c *Conversation) adapt(p *providerError) bool {
	e := c.endpoint
	switch badRequest := p.status == http.StatusBadRequest; {
	case badRequest && !e.noSummaries && e.API == config.OpenAIResponses && saysNoSummaries(p.message):
		e.quirks.noSummaries.Store(true)
	case badRequest && !e.cacheInBlocks && e.API == config.AnthropicMessages && saysCacheControl(p.message):
		e.quirks.cacheInBlocks.Store(true)
	case e.APIGuessed && e.API == config.OpenAIResponses && (p.status == http.StatusNotFound || p.status == http.StatusMethodNotAllowed) && !e.namesModel(p):
		e.quirks.chatOnly.Store(true)
	default:
		return false
	}
	adapted, err := c.registry.endpoint(e.name)
	if err != nil {
		return false
	}
	if adapted.API != e.API {
		c.settings = adapted.settings()
	}
	c.endpoint, c.encoded = adapted, weak.Pointer[encoding]{}
	return true
}

// forgetRefusedKey reports whether the request was refused for a key that its command can print anew.
func (e *endpoint) forgetRefusedKey(p *providerError) bool {
	if e.APIKeyCommand == "" || p.status != http.StatusUnauthorized && p.status != http.StatusForbidden {
		return false
	}
	e.credentials.command.Forget()
	return true
}

// namesModel tells a 404 for an unknown model from one for an unknown path.
func (e *endpoint) namesModel(p *providerError) bool {
	return strings.Contains(p.message, e.Model.Model) || strings.Contains(p.codes, "model_not_found")
}
