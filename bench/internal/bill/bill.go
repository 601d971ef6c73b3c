// Package bill works out what a provider with a prompt cache would charge for a series of model requests.
package bill

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/config"
)

// Hosted models' tokenizers are not public, so every agent's text is counted at this rate.
const bytesPerToken = 4

// Bill adds up requests, starting from a cold cache. Its counts are in tokens.
type Bill struct {
	Requests int
	// Cold counts the requests that found nothing in the cache: one for each conversation, if all goes well.
	Cold                          int
	CacheWrite, CacheRead, Output int

	prompts []string
}

// Add counts a request body of any protocol, and the text of its reply. The longest earlier prompt that this one
// begins with is read from the cache, and the rest is written to it.
func (b *Bill) Add(body []byte, reply string) error {
	var request map[string]any
	if err := json.Unmarshal(body, &request); err != nil {
		return fmt.Errorf("read a model request: %w", err)
	}
	var text strings.Builder
	for _, field := range []string{"tools", "system", "instructions", "messages", "input"} {
		writeText(&text, field, request[field])
	}
	prompt, cached := text.String(), 0
	for _, earlier := range b.prompts {
		if strings.HasPrefix(prompt, earlier) {
			cached = max(cached, len(earlier))
		}
	}
	if cached == 0 {
		b.Cold++
	}
	b.Requests++
	b.CacheRead += cached / bytesPerToken
	b.CacheWrite += (len(prompt) - cached) / bytesPerToken
	b.Output += len(reply) / bytesPerToken
	b.prompts = append(b.prompts, prompt)
	return nil
}

// writeText writes what a model would read of a field's value, leaving out the protocol's own markup.
func writeText(text *strings.Builder, field string, value any) {
	switch field {
	case "type", "role", "id", "call_id", "tool_use_id", "status", "cache_control":
		return
	}
	switch value := value.(type) {
	case string:
		text.WriteString(value)
	case []any:
		for _, item := range value {
			writeText(text, "", item)
		}
	case map[string]any:
		// A model reads a tool's schema and a call's arguments as JSON, keys included.
		if field == "parameters" || field == "input_schema" || field == "input" {
			encoded, _ := json.Marshal(value) // It was decoded from JSON.
			text.Write(encoded)
			return
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			writeText(text, key, value[key])
		}
	}
}

// Tokens is the charge, as the number of uncached input tokens that cost the same.
func (b *Bill) Tokens(price *config.Price) float64 {
	return (float64(b.CacheWrite)*price.CacheWrite + float64(b.CacheRead)*price.CacheRead + float64(b.Output)*price.Output) / price.Input
}
