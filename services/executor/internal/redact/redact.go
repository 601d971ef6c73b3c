// Package redact knows which values are the operator's secrets, so that they stay out of results and deliveries.
package redact

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/secret"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

// Keys for local servers are often a word such as "none", which is no secret and is common in source text.
const shortestKey = 16

// NewMasker hides the operator's secrets, and anything else that has the form of a credential.
func NewMasker(cfg *config.Config) tool.Masker {
	masker := tool.NewMasker(secrets(cfg)...)
	masker.Others = secret.Mask
	return masker
}

// AddIncluded adds the values in a task's included files to a masker that serves only that task.
func AddIncluded(masker tool.Masker, included []string) {
	for _, text := range included {
		masker.Add(secret.EnvValues(text)...)
	}
}

// secrets returns every value that the configuration treats as one.
func secrets(cfg *config.Config) []string {
	var values []string
	for _, name := range cfg.SecretVariables() {
		values = append(values, os.Getenv(name))
	}
	var keys []string
	for _, model := range cfg.Models {
		keys = append(keys, os.Getenv(model.APIKeyEnv))
	}
	for _, server := range cfg.MCP {
		for name, value := range server.Headers {
			if looksSecret(name) {
				keys = append(keys, strings.TrimPrefix(value, "Bearer "))
			}
		}
		for name, value := range server.Env {
			if looksSecret(name) {
				keys = append(keys, value)
			}
		}
	}
	return append(values, slices.DeleteFunc(keys, func(key string) bool { return len(key) < shortestKey })...)
}

// Undeliverable returns the secrets that a result may not add. A tool's variables also hold words such as "production".
// An included file's whole text counts too, which catches a copy whatever its format.
func Undeliverable(cfg *config.Config, included []string) []string {
	values, credentials := secrets(cfg), []string(nil)
	for _, text := range included {
		values = append(append(values, strings.TrimSpace(text)), secret.EnvValues(text)...)
		credentials = append(credentials, secret.EnvCredentials(text)...)
	}
	return append(credentials, slices.DeleteFunc(values, func(value string) bool {
		return len(value) < shortestKey || strings.HasPrefix(value, "http") || path.IsAbs(value)
	})...)
}

func looksSecret(name string) bool {
	return slices.ContainsFunc([]string{"auth", "key", "token", "secret", "password"}, func(word string) bool {
		return strings.Contains(strings.ToLower(name), word)
	})
}
