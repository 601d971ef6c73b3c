// Package model talks to language models over OpenAI chat, OpenAI Responses, Anthropic Messages and Gemini's protocol.
//
// A Conversation encodes each message once and only ever appends, so the same messages always give the same
// bytes and a long history costs almost nothing to send again. A reply is returned only when its stream has
// ended properly. Nothing here waits to retry: every error is a *failure.Error that says whether to.
//
// Forward sends a request that another agent wrote, with the same keys, limits, errors and prices.
package model

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Registry holds the configured models, their connections and their shared limits. It is safe for concurrent use.
type Registry struct {
	config    *config.Config
	transport *http.Transport
	// gates is by base URL.
	gates map[string]*gate
	// The others are by the model's name.
	credentials map[string]*credentials
	quirks      map[string]*quirks

	mu sync.Mutex
	// scripts holds the server of each scripted model that has been used, by its file.
	scripts map[string]*scripted.Server
}

// NewRegistry connects to nothing and needs no key until a model is used.
func NewRegistry(cfg *config.Config) *Registry {
	// Models at one address share the lowest of their limits.
	limits := map[string]int{}
	for _, m := range cfg.Models {
		limits[m.BaseURL] = min(m.Concurrency, cmp.Or(limits[m.BaseURL], m.Concurrency))
	}
	r := &Registry{config: cfg, transport: newTransport(), gates: map[string]*gate{}}
	r.credentials, r.quirks, r.scripts = map[string]*credentials{}, map[string]*quirks{}, map[string]*scripted.Server{}
	for name, m := range cfg.Models {
		r.credentials[name], r.quirks[name] = newCredentials(m, cfg.Dir), &quirks{}
		r.gates[m.BaseURL] = newGate(limits[m.BaseURL])
	}
	return r
}

// Close drops the idle connections and stops the scripted models.
func (r *Registry) Close() {
	r.transport.CloseIdleConnections()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, server := range r.scripts {
		server.Close()
	}
}

// serveScript returns the address at which a file of scripted replies is served.
func (r *Registry) serveScript(path string) (string, error) {
	if _, err := scripted.ReadFile(path); err != nil {
		return "", err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.scripts[path] == nil {
		server, err := scripted.Start(scripted.File(path), scripted.RequireKey(scriptKey))
		if err != nil {
			return "", err
		}
		r.scripts[path] = server
	}
	return r.scripts[path].URL, nil
}

// scriptKey keeps other users of the machine from reading a script through its port.
var scriptKey = rand.Text()

// Settings is what a session freezes about the named model. It fails if the model could not be asked,
// as when its key is not set.
func (r *Registry) Settings(name string) (*harnessv1.ModelSettings, error) {
	e, err := r.endpoint(name)
	if err != nil {
		return nil, err
	}
	return e.settings(), nil
}

// An endpoint is a configured model with its key.
type endpoint struct {
	config.Model
	name     string
	url      *url.URL
	header   http.Header
	secrets  []string
	protocol protocol
	gate     *gate
	// credentials is nil if the key is fixed.
	credentials *credentials
	quirks      *quirks
	// These are the quirks as they were when the endpoint was made, so that its requests keep one form.
	noSummaries, cacheInBlocks bool
}

func (r *Registry) endpoint(name string) (*endpoint, error) { return r.endpointSpeaking(name, "") }

// endpointSpeaking reaches the model over api, or over its configured protocol if api is empty.
func (r *Registry) endpointSpeaking(name, api string) (*endpoint, error) {
	name, m, err := r.config.ModelNamed(name)
	if err != nil {
		return nil, err
	}
	misconfigured := func(format string, args ...any) error {
		return failure.New(failure.Fatal, failure.Configuration, "model %q "+format, append([]any{name}, args...)...)
	}
	if m.UnsetVariable != "" {
		return nil, misconfigured("needs the variable %s, which is not set; set it where the server runs", m.UnsetVariable)
	}
	key := strings.TrimSpace(os.Getenv(m.APIKeyEnv))
	if m.APIKeyEnv != "" && key == "" {
		return nil, misconfigured("reads its key from %s, which is not set; export it where the server runs, or change api_key_env in harness.yaml", shownVariable(m.APIKeyEnv))
	}
	if !httpguts.ValidHeaderFieldValue(key) {
		return nil, misconfigured("has a key with a line break or a control character in it; set %s again", m.APIKeyEnv)
	}
	address := m.BaseURL
	if m.Script != "" {
		key = scriptKey
		address, err = r.serveScript(m.Script)
		if err != nil {
			return nil, misconfigured("cannot use its script: %v", err)
		}
	}
	base, err := url.Parse(address)
	if err != nil || base.Host == "" {
		return nil, misconfigured("has no valid base_url; set one in harness.yaml")
	}
	if api != "" && !m.Serves(api) {
		return nil, misconfigured("speaks %s, and this agent speaks %s; give the agent a model that has `api: %s`", m.API, api, api)
	}
	q := r.quirks[name]
	if q.chatOnly.Load() {
		m.API = config.OpenAIChat
	}
	m.API = cmp.Or(api, m.API)
	e := &endpoint{
		Model: m, name: name, url: base, protocol: protocols[cmp.Or(m.API, config.OpenAIChat)], gate: r.gates[m.BaseURL], secrets: []string{key},
		credentials: r.credentials[name], quirks: q, noSummaries: q.noSummaries.Load(), cacheInBlocks: q.cacheInBlocks.Load(),
	}
	if e.protocol == nil {
		return nil, misconfigured("has the unknown api %q; use openai-chat, openai-responses, anthropic-messages or gemini", m.API)
	}
	e.header = http.Header{"Content-Type": {"application/json"}, "Accept": {"text/event-stream"}, "User-Agent": {"pi-harness"}}
	if password, ok := base.User.Password(); ok {
		e.header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(base.User.Username()+":"+password)))
		e.secrets = append(e.secrets, password)
	}
	if e.invokesBedrock() {
		e.header.Set("Accept", "application/json")
	} else if e.API == config.AnthropicMessages {
		e.header.Set("Anthropic-Version", "2023-06-01")
	}
	e.setKey(e.header, key)
	for header, value := range m.Headers {
		e.header.Set(header, strings.TrimSpace(value))
		e.secrets = append(e.secrets, strings.Fields(value)...)
	}
	for _, values := range base.Query() {
		e.secrets = append(e.secrets, values...)
	}
	base.User = nil
	e.route(base)
	return e, nil
}

// shownVariable hides a name that looks like a key pasted into api_key_env.
func shownVariable(name string) string {
	if len(name) > 24 && name != strings.ToUpper(name) && strings.ContainsAny(name, "0123456789") {
		return "the variable named in api_key_env"
	}
	return name
}

func (e *endpoint) settings() *harnessv1.ModelSettings {
	return &harnessv1.ModelSettings{
		Name: e.name, Api: e.API, Model: e.Model.Model, Reasoning: e.Reasoning, Temperature: e.Temperature,
		ContextWindow: cmp.Or(e.ContextWindow, config.DefaultContextWindow), MaxOutputTokens: cmp.Or(e.MaxOutputTokens, config.DefaultMaxOutputTokens),
	}
}

// serves reports whether the endpoint's host or model id holds any of the words.
func (e *endpoint) serves(words ...string) bool {
	subject := strings.ToLower(e.url.Host + " " + e.Model.Model)
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(subject, word) })
}
