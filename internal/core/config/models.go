package config

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"charm.land/catwalk/pkg/catwalk"
	"golang.org/x/net/http/httpguts"

	"github.com/piharness/pi-harness/internal/core/yamlfile"
)

// The wire protocols of models.
const (
	OpenAIChat        = "openai-chat"
	OpenAIResponses   = "openai-responses"
	AnthropicMessages = "anthropic-messages"
	Gemini            = "gemini"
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

// Model is one model at one provider.
type Model struct {
	// Provider is a cloud that has its own addresses and sign-in.
	Provider string `yaml:"provider"`
	Region   string `yaml:"region"`
	Project  string `yaml:"project"`
	// Script is a file of scripted replies, which stands in for a model.
	Script string `yaml:"script"`

	API             string            `yaml:"api"`
	BaseURL         string            `yaml:"base_url"`
	Model           string            `yaml:"model"`
	APIKeyEnv       string            `yaml:"api_key_env"`
	APIKeyCommand   string            `yaml:"api_key_command"`
	Headers         map[string]string `yaml:"headers"`
	ContextWindow   int64             `yaml:"context_window"`
	MaxOutputTokens int64             `yaml:"max_output_tokens"`
	// Reasoning is one of reasoningLevels. Empty leaves it to the provider.
	Reasoning   string   `yaml:"reasoning"`
	Temperature *float64 `yaml:"temperature"`
	Price       *Price   `yaml:"price"`
	// Images says whether the model can see images. If not, it gets a note in their place.
	Images *bool `yaml:"images"`
	// Concurrency bounds one orchestrator's requests in flight to this base URL.
	Concurrency int `yaml:"concurrency"`
	// IdleTimeout is the longest silence in a reply.
	IdleTimeout time.Duration `yaml:"idle_timeout"`

	// UnsetVariable names a ${VAR} in this model's keys that has no value here. Such a model loads, since only
	// orchestrators hold its secrets, but cannot be asked.
	UnsetVariable string `yaml:"-"`
	// APIGuessed is set when Responses was chosen from the model's id, and the server may have only chat.
	APIGuessed bool `yaml:"-"`
}

// Serves reports whether the model can be asked over a protocol. Some providers serve one model over two.
func (m Model) Serves(api string) bool {
	both := func(pair ...string) bool { return slices.Contains(pair, m.API) && slices.Contains(pair, api) }
	switch provider := providerAt(m.BaseURL).id; {
	case m.Script != "", api == cmp.Or(m.API, OpenAIChat):
		return true
	case m.APIGuessed, m.Provider == Azure, provider == "openai":
		return both(OpenAIChat, OpenAIResponses)
	case m.Provider == Vertex, provider == "gemini":
		return both(OpenAIChat, Gemini)
	}
	return false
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
		m.BaseURL, m.Model = strings.TrimRight(strings.TrimSpace(m.BaseURL), "/"), strings.TrimSpace(m.Model)
		providerID := ""
		switch {
		case m.Script != "":
			m.fillScript(c.Dir)
		case m.Provider != "":
			providerID = m.fillCloud()
		default:
			providerID = m.fillAddress()
		}
		m.fillFromCatalogue(c.catalogue.offeredAt(providerID, m.BaseURL, m.Model), providerID)
		m.Concurrency = cmp.Or(m.Concurrency, DefaultConcurrency)
		m.IdleTimeout = cmp.Or(m.IdleTimeout, DefaultIdleTimeout)
		c.Models[name] = m
	}
}

func (m *Model) fillScript(dir string) {
	if !filepath.IsAbs(m.Script) {
		m.Script = filepath.Join(dir, m.Script)
	}
	m.API, m.Model, m.Price = cmp.Or(m.API, OpenAIChat), cmp.Or(m.Model, "scripted"), cmp.Or(m.Price, &Price{})
}

func (m *Model) fillFromCatalogue(offered []catwalk.Model, providerID string) {
	listed, ok := lookUp(offered, m.Model)
	switch {
	case m.Price != nil:
	case ok:
		m.Price = withSurcharge(priceOf(listed), m.Model)
	default:
		m.Price = withSurcharge(highestPrices(offered, m.Model), m.Model)
	}
	// OpenRouter maps the levels itself, and its entries list only three.
	if providerID != "openrouter" {
		m.Reasoning = nearestLevel(m.Reasoning, listed)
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
}

var (
	reasoningLevels = []string{"none", "minimal", "low", "medium", "high", "xhigh", "max"}
	// alwaysReasons is needed because the catalogue leaves "none" out for many models that take it.
	alwaysReasons = regexp.MustCompile(`claude-(fable|mythos|(opus|sonnet)-5-[5-9])|gpt-6.*-astra|gpt-6\.\d+-sol|gemini-[3-9]|grok-4\.7`)
)

// nearestLevel is the model's first reasoning level from the wanted one up, or else its highest.
func nearestLevel(wanted string, m catwalk.Model) string {
	from := slices.Index(reasoningLevels, wanted)
	if from < 0 || wanted == "none" && !alwaysReasons.MatchString(m.ID) {
		return wanted
	}
	nearest := wanted
	for i, level := range reasoningLevels {
		if !slices.Contains(m.ReasoningLevels, level) {
			continue
		}
		nearest = level
		if i >= from {
			break
		}
	}
	return nearest
}

func (c *Config) validateModels() error {
	var errs []error
	for _, name := range names(c.Models) {
		errs = append(errs, c.Models[name].validate("models."+name))
	}
	return cmp.Or(errs...)
}

func (m Model) validate(path string) error {
	errs := []error{
		oneOf(path+".api", m.API, OpenAIChat, OpenAIResponses, AnthropicMessages, Gemini), checkVariable(path+".api_key_env", m.APIKeyEnv), m.validateCloud(path),
	}
	if m.Reasoning != "" {
		errs = append(errs, oneOf(path+".reasoning", m.Reasoning, reasoningLevels...))
	}
	if m.APIKeyEnv != "" && m.APIKeyCommand != "" {
		errs = append(errs, wrong(path+".api_key_command", "cannot be used with api_key_env; keep one"))
	}
	switch {
	case m.Script != "" && m.BaseURL+m.Provider+m.APIKeyEnv+m.APIKeyCommand != "":
		errs = append(errs, wrong(path+".script", "stands in for a server, so the model takes no base_url, provider or key"))
	case m.Script == "" && m.UnsetVariable == "":
		errs = append(errs, checkURL(path+".base_url", m.BaseURL), required(path+".model", m.Model))
	}
	if m.MaxOutputTokens >= m.ContextWindow || m.MaxOutputTokens == 0 {
		errs = append(errs, wrong(path+".context_window", "must be larger than max_output_tokens"))
	}
	for _, header := range names(m.Headers) {
		if !httpguts.ValidHeaderFieldName(header) || !httpguts.ValidHeaderFieldValue(strings.TrimSpace(m.Headers[header])) {
			errs = append(errs, wrong(path+".headers."+header, "is not a valid HTTP header; check it for spaces and line breaks"))
		}
	}
	return cmp.Or(errs...)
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
		return "", Model{}, refusal("model %q is not configured; %s", name, yamlfile.Suggest(name, names(c.Models)))
	}
	return name, m, nil
}
