package config

import (
	"cmp"
	"net/url"
	"os"
	"strings"
	"time"
)

// The wire protocols of models.
const (
	OpenAIChat        = "openai-chat"
	OpenAIResponses   = "openai-responses"
	AnthropicMessages = "anthropic-messages"
)

// DefaultModel is the name of the model that agents use unless they name another.
const DefaultModel = "default"

// What is assumed of a model when neither the file nor the catalogue says.
const (
	DefaultContextWindow   = 128_000
	DefaultMaxOutputTokens = 16_384
	DefaultConcurrency     = 8192
	// A reasoning model, or a local one reading a long prompt, can be silent for minutes.
	DefaultIdleTimeout = 5 * time.Minute
)

// A provider is a hosted service that needs nothing but its usual key.
type provider struct {
	// id is its name in the catalogue, and the name of the model that its key gives.
	id, api, baseURL string
	keyEnv           string
	// The provider's own tools send the key to urlEnv when that is set, so the key belongs to that address.
	urlEnv, modelEnv string
}

// providers is in order of preference for the default model.
var providers = []provider{
	{"anthropic", AnthropicMessages, "https://api.anthropic.com", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "ANTHROPIC_MODEL"},
	{"openai", OpenAIResponses, "https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL"},
	{"gemini", OpenAIChat, "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", "", ""},
	{"openrouter", OpenAIChat, "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "", ""},
	{"deepseek", OpenAIChat, "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY", "", ""},
	{"xai", OpenAIChat, "https://api.x.ai/v1", "XAI_API_KEY", "", ""},
}

func (c *Config) fillModels(unset map[string]string) {
	if len(c.Models) == 0 {
		c.Models, c.modelsFromEnvironment = modelsFromEnvironment(), true
	}
	for name, m := range c.Models {
		for _, path := range names(unset) {
			if strings.HasPrefix(path, "models."+name+".") {
				m.UnsetVariable = unset[path]
			}
		}
		c.Models[name] = m.filled()
	}
}

func modelsFromEnvironment() map[string]Model {
	models := map[string]Model{}
	for _, p := range providers {
		if strings.TrimSpace(os.Getenv(p.keyEnv)) == "" {
			continue
		}
		m := Model{API: p.api, BaseURL: cmp.Or(os.Getenv(p.urlEnv), p.baseURL), Model: os.Getenv(p.modelEnv), APIKeyEnv: p.keyEnv}
		if m.API == OpenAIResponses && origin(m.BaseURL) != origin(p.baseURL) {
			m.API = OpenAIChat
		}
		for _, listed := range catalogue() {
			if string(listed.ID) == p.id {
				m.Model = cmp.Or(m.Model, listed.DefaultLargeModelID)
			}
		}
		if len(models) == 0 {
			models[DefaultModel] = m
		}
		models[p.id] = m
	}
	return models
}

func (m Model) filled() Model {
	m.BaseURL, m.Model = strings.TrimRight(strings.TrimSpace(m.BaseURL), "/"), strings.TrimSpace(m.Model)
	if m.BaseURL == "" && m.UnsetVariable == "" {
		// Guess a provider only from a stated protocol: code must not leave for a service that nobody named.
		switch m.API {
		case AnthropicMessages:
			m.BaseURL = providers[0].baseURL
		case OpenAIChat, OpenAIResponses:
			m.BaseURL = providers[1].baseURL
		}
	}
	p := providerAt(m.BaseURL)
	m.API = cmp.Or(m.API, p.api, OpenAIChat)
	m.APIKeyEnv = cmp.Or(m.APIKeyEnv, p.keyEnv)

	offered := offeredAt(p.id, m.BaseURL, m.Model)
	listed, ok := lookUp(offered, m.Model)
	switch {
	case m.Price != nil:
	case ok:
		m.Price = withSurcharge(priceOf(listed), m.Model)
	default:
		m.Price = withSurcharge(dearest(offered, m.Model), m.Model)
	}
	m.Images = cmp.Or(m.Images, new(!ok || listed.SupportsImages))
	window := cmp.Or(listed.ContextWindow, DefaultContextWindow)
	if m.Price != nil && m.Price.LongContext != nil {
		// The conversation is then compacted before the surcharge starts.
		window = lower(window, m.Price.LongContext.Above)
	}
	m.ContextWindow = cmp.Or(m.ContextWindow, window)
	// Providers count the output limit against the window, so a huge one would only take room from the history.
	m.MaxOutputTokens = cmp.Or(m.MaxOutputTokens, min(cmp.Or(listed.DefaultMaxTokens, DefaultMaxOutputTokens), 32_000, m.ContextWindow/4))
	m.Concurrency = cmp.Or(m.Concurrency, DefaultConcurrency)
	m.IdleTimeout = cmp.Or(m.IdleTimeout, DefaultIdleTimeout)
	return m
}

func origin(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return ""
	}
	return u.Scheme + "://" + u.Host
}

func providerAt(baseURL string) provider {
	for _, p := range providers {
		if origin(p.baseURL) == origin(baseURL) {
			return p
		}
	}
	return provider{}
}

// ModelNamed finds a configured model. An empty name means the default one, or else the only one.
func (c *Config) ModelNamed(name string) (string, Model, error) {
	if len(c.Models) == 0 {
		return "", Model{}, refusal("no model is configured; set ANTHROPIC_API_KEY or OPENAI_API_KEY, or add one under `models` in harness.yaml (`pi-harness init` writes an example)")
	}
	if name == "" {
		name = DefaultModel
		if len(c.Models) == 1 {
			name = names(c.Models)[0]
		} else if _, ok := c.Models[name]; !ok {
			return "", Model{}, refusal("no model is named %q; rename one of %s, give each agent a `model`, or pass --model", name, strings.Join(names(c.Models), ", "))
		}
	}
	m, ok := c.Models[name]
	if !ok {
		return "", Model{}, refusal("model %q is not configured; %s", name, suggest(name, names(c.Models)))
	}
	return name, m, nil
}
