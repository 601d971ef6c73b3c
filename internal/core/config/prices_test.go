package config_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func modelOf(t *testing.T, keys string) config.Model {
	return parse(t, "models: {default: {"+keys+"}}").Models["default"]
}

func TestAModelNewerThanTheCatalogueKeepsTheCostLimit(t *testing.T) {
	for unknown, known := range map[string]string{
		"api: anthropic-messages, model: claude-next-99":                         "api: anthropic-messages, model: claude-opus-4-6",
		"api: openai-responses, model: zephyr":                                   "api: openai-responses, model: gpt-5.5-pro",
		"base_url: 'http://proxy.internal', model: gemini-99":                    "base_url: 'http://proxy.internal', model: gemini-2.5-pro",
		"base_url: 'https://openrouter.ai/api/v1', model: anthropic/claude-next": "base_url: 'https://openrouter.ai/api/v1', model: anthropic/claude-opus-4.6",
	} {
		assumed, listed := modelOf(t, unknown).Price, modelOf(t, known).Price
		require.NotNil(t, assumed, unknown)
		assert.True(t, assumed.Assumed && !listed.Assumed, unknown)
		assert.True(t, assumed.Input >= listed.Input && assumed.Output >= listed.Output, "%s: %+v", unknown, assumed)
		plan, err := parse(t, "models: {default: {"+unknown+"}}").Plan(&harnessv1.TaskSpec{}, "")
		require.NoError(t, err)
		assert.EqualValues(t, 20, plan.GetLimits().GetCostUsd(), unknown)
	}
	assert.Nil(t, modelOf(t, "base_url: 'http://localhost:8080/v1', model: qwen3-coder").Price)
}

func TestTheWindowEndsWhereASurchargeStartsUnlessItIsSet(t *testing.T) {
	m := modelOf(t, "api: openai-responses, model: gpt-5.5")
	assert.Equal(t, &config.Surcharge{Above: 272_000, InputFactor: 2, OutputFactor: 1.5}, m.Price.LongContext)
	assert.EqualValues(t, 272_000, m.ContextWindow)
	assert.EqualValues(t, 900_000, modelOf(t, "api: openai-responses, model: gpt-5.5, context_window: 900000").ContextWindow)
	assert.Nil(t, modelOf(t, "api: openai-responses, model: gpt-5.4-mini").Price.LongContext)
}

func TestACloudsIdGetsItsMakersEntry(t *testing.T) {
	for _, keys := range []string{
		"provider: bedrock, region: us-east-1, model: global.anthropic.claude-sonnet-5-5",
		"provider: bedrock, region: us-east-1, model: 'apac.anthropic.claude-haiku-4-5-20251001-v1:0'",
		"provider: vertex, project: p, model: claude-haiku-4-5@20251001",
		"provider: vertex, project: p, model: google/gemini-4-carbon",
		"provider: azure, base_url: 'https://r.openai.azure.com', model: gpt-6.2-sol",
	} {
		price := modelOf(t, keys).Price
		assert.True(t, price != nil && !price.Assumed, keys)
	}
	assert.True(t, modelOf(t, "provider: azure, base_url: 'https://r.openai.azure.com', model: our-deployment").Price.Assumed)
}

func TestAReasoningLevelBecomesOneThatTheModelHas(t *testing.T) {
	for keys, want := range map[string]string{
		"model: gpt-5.6-sol, reasoning: minimal":     "low",
		"model: gpt-5.6-sol, reasoning: none":        "none",
		"model: gpt-6.2-sol, reasoning: none":        "low",
		"model: claude-sonnet-4-6, reasoning: none":  "none",
		"model: claude-sonnet-4-6, reasoning: xhigh": "max",
		"model: gemini-4-carbon, reasoning: max":     "high",
		"model: grok-4.7, reasoning: none":           "low",
		"model: grok-4.7, reasoning: max":            "xhigh",
		"model: unknown, reasoning: minimal":         "minimal",
		"model: gpt-6.2-sol":                         "",
	} {
		assert.Equal(t, want, modelOf(t, "base_url: 'http://proxy', "+keys).Reasoning, keys)
	}
}

func TestTheOperatorsCatalogueComesFirst(t *testing.T) {
	dir := t.TempDir()
	load := func(catalogue string) (*config.Config, error) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, config.CatalogueFile), []byte(catalogue), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "harness.yaml"), []byte("models: {default: {api: anthropic-messages, model: claude-sonnet-5-5}}"), 0o600))
		return config.Load(filepath.Join(dir, "harness.yaml"))
	}
	c, err := load(`[{"id":"anthropic","models":[{"id":"claude-sonnet-5-5","cost_per_1m_in":7,"cost_per_1m_out":9,"context_window":50000}]}]`)
	require.NoError(t, err)
	assert.Equal(t, []any{7.0, int64(50000)}, []any{c.Models["default"].Price.Input, c.Models["default"].ContextWindow})
	_, err = load("<html>Sign in</html>")
	assert.ErrorContains(t, err, "catalogue.json is not a list of providers")
}
