package config

import (
	"strings"

	"charm.land/catwalk/pkg/catwalk"
)

// recentModels lists what has been released or repriced since the catwalk version in go.mod, as of January 2027.
// Later versions of catwalk need a newer Go. Delete an entry once catwalk has it.
func recentModels() []catwalk.Provider {
	const (
		million   = 1_000_000
		three     = "low medium high"
		five      = "low medium high xhigh max"
		fiveOrOff = "none " + five
	)
	// The prices are those of input, output, a cache read and a cache write.
	entry := func(id string, window int64, levels string, input, output, read, write float64) catwalk.Model {
		return catwalk.Model{
			ID: id, ContextWindow: window, DefaultMaxTokens: 64_000, ReasoningLevels: strings.Fields(levels), SupportsImages: !strings.HasPrefix(id, "deepseek"),
			CostPer1MIn: input, CostPer1MOut: output, CostPer1MOutCached: read, CostPer1MInCached: write,
		}
	}
	return []catwalk.Provider{
		{ID: "anthropic", Models: []catwalk.Model{
			entry("claude-haiku-5-5", million, five, 0.1, 0.5, 0.01, 0.125),
			entry("claude-sonnet-5", million, five, 2, 10, 0.2, 2.5),
			entry("claude-sonnet-5-5", million, five, 2, 10, 0.1, 2.5),
			entry("claude-opus-5-5", million, five, 4, 20, 0.2, 5),
			entry("claude-fable-5", million, five, 10, 50, 1, 12.5),
			entry("claude-fable-5-1", million, five, 10, 50, 0.25, 12.5),
			entry("claude-fable-5-2", million, five, 8, 40, 0.2, 10),
		}},
		{ID: "openai", Models: []catwalk.Model{
			entry("gpt-5.6", 922_000, fiveOrOff, 5, 30, 0.5, 6.25),
			entry("gpt-6-luna", 922_000, fiveOrOff, 0.1, 0.5, 0.01, 0.125),
			entry("gpt-6.1-terra", 922_000, fiveOrOff, 1, 5, 0.05, 1.25),
			entry("gpt-6-sol", 922_000, fiveOrOff, 2, 10, 0.2, 2.5),
			entry("gpt-6.1-sol", 922_000, five, 2, 10, 0.1, 2.5),
			entry("gpt-6.2-sol", 922_000, five, 2, 10, 0.1, 2.5),
			entry("gpt-6-astra", 922_000, five, 10, 50, 1, 12.5),
			entry("gpt-6.2-astra", 922_000, five, 8, 40, 0.4, 10),
			entry("gpt-6.3-astra", 922_000, five, 8, 40, 0.4, 10),
		}},
		{ID: "gemini", Models: []catwalk.Model{
			entry("gemini-3.8-flash", million, three, 0.75, 3.75, 0.075, 0),
			entry("gemini-4-hydrogen", million, three+" xhigh", 1.5, 7.5, 0.075, 0),
			entry("gemini-4-neon", million, three+" xhigh", 3, 15, 0.15, 0),
			entry("gemini-4-carbon", million, three, 4, 20, 0.2, 0),
		}},
		{ID: "openrouter", Models: []catwalk.Model{entry("anthropic/claude-sonnet-5.5", million, five, 2, 10, 0.1, 2.5)}},
		{ID: "deepseek", Models: []catwalk.Model{
			entry("deepseek-flash", million, "low high max", 0.3, 1.2, 0.006, 0),
			entry("deepseek-v4-pro", million, "low high max", 1.32, 3.96, 0.044, 0),
		}},
		{ID: "xai", Models: []catwalk.Model{entry("grok-4.7", 500_000, three+" xhigh", 2, 6, 0.5, 0)}},
	}
}
