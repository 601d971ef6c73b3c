package config

import (
	"cmp"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
)

// AnthropicAuthToken is the variable whose value goes to Anthropic's protocol as a bearer token instead of a key.
const AnthropicAuthToken = "ANTHROPIC_AUTH_TOKEN"

// A provider is a hosted service that needs nothing but its usual key.
type provider struct {
	// id is its name in the catalogue, and the name of the model that its key gives.
	id, api, baseURL string
	defaultModel     string
	// otherKeyEnv is read if keyEnv is not set.
	keyEnv, otherKeyEnv string
	// The provider's own tools send the key to urlEnv when that is set, so the key belongs to that address.
	urlEnv, modelEnv string
}

// providers is in order of preference for the default model.
var providers = []provider{
	{"anthropic", AnthropicMessages, "https://api.anthropic.com", "claude-sonnet-5-5", "ANTHROPIC_API_KEY", AnthropicAuthToken, "ANTHROPIC_BASE_URL", "ANTHROPIC_MODEL"},
	{"openai", OpenAIResponses, "https://api.openai.com/v1", "gpt-6.2-sol", "OPENAI_API_KEY", "", "OPENAI_BASE_URL", "OPENAI_MODEL"},
	{"gemini", OpenAIChat, "https://generativelanguage.googleapis.com/v1beta/openai", "gemini-4-carbon", "GEMINI_API_KEY", "GOOGLE_API_KEY", "", ""},
	{"openrouter", OpenAIChat, "https://openrouter.ai/api/v1", "anthropic/claude-sonnet-5.5", "OPENROUTER_API_KEY", "", "", ""},
	{"deepseek", OpenAIChat, "https://api.deepseek.com/v1", "deepseek-v4-pro", "DEEPSEEK_API_KEY", "", "", ""},
	{"xai", OpenAIChat, "https://api.x.ai/v1", "grok-4.7", "XAI_API_KEY", "", "", ""},
}

// needsResponses matches the models that refuse tools over chat.
var needsResponses = regexp.MustCompile(`^gpt-(5\.[6-9]|[6-9])`)

// firstSet returns the first of the variables that has a value, or "".
func firstSet(variables ...string) string {
	for _, name := range variables {
		if strings.TrimSpace(os.Getenv(name)) != "" {
			return name
		}
	}
	return ""
}

func modelsFromEnvironment() map[string]Model {
	models := map[string]Model{}
	var order, later []string
	for _, p := range providers {
		m := Model{BaseURL: cmp.Or(os.Getenv(p.urlEnv), p.baseURL), Model: cmp.Or(os.Getenv(p.modelEnv), p.defaultModel), APIKeyEnv: firstSet(p.keyEnv, p.otherKeyEnv)}
		// At another address, fillAddress chooses between OpenAI's two protocols.
		if p.api != OpenAIResponses {
			m.API = p.api
		}
		switch m.APIKeyEnv {
		case "":
			continue
		case p.keyEnv:
			order = append(order, p.id)
		default:
			// GOOGLE_API_KEY, for one, may be set for something else.
			later = append(later, p.id)
		}
		models[p.id] = m
	}
	if len(models) > 0 {
		models[DefaultModel] = models[slices.Concat(order, later)[0]]
	}
	return models
}

// fillAddress completes the address, protocol and key of a model that is in no cloud. It returns the provider's id in the catalogue.
func (m *Model) fillAddress() string {
	if m.BaseURL == "" && m.UnsetVariable == "" {
		// Guess a provider only from a stated protocol: code must not leave for a service that nobody named.
		switch m.API {
		case AnthropicMessages:
			m.BaseURL = providers[0].baseURL
		case OpenAIChat, OpenAIResponses:
			m.BaseURL = providers[1].baseURL
		case Gemini:
			m.BaseURL = origin(providers[2].baseURL)
		}
	}
	p := providerAt(m.BaseURL)
	if m.API == "" && p.api == "" && needsResponses.MatchString(m.Model) {
		m.API, m.APIGuessed = OpenAIResponses, true
	}
	m.API = cmp.Or(m.API, p.api, OpenAIChat)
	if m.APIKeyCommand == "" {
		m.APIKeyEnv = cmp.Or(m.APIKeyEnv, firstSet(p.keyEnv, p.otherKeyEnv), p.keyEnv)
	}
	return p.id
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
