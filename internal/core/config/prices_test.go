package config_test

import (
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
