package config

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/core/yamlfile"
)

// Load reads the operator's file. With an empty path, the defaults and the environment are all there is.
// No model key has to be set.
func Load(path string) (*Config, error) {
	if path == "" {
		return LoadIn("", "", nil)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	return LoadIn(dir, path, nil)
}

// LoadIn is Load with the extensions under dir, and those in the named folders.
func LoadIn(dir, path string, named []string) (c *Config, err error) {
	var text []byte
	if path != "" {
		text, err = yamlfile.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read the configuration: %w; check the path, or write one with `pi-harness init`", err)
		}
	}
	return parse(cmp.Or(path, "the environment"), text, dir, FindExtensions(dir, named))
}

// Parse reads the text of an operator's file. Errors begin with name and, where there is one, the line.
func Parse(name string, text []byte) (*Config, error) { return parse(name, text, "", nil) }

func parse(name string, text []byte, dir string, extensions []string) (*Config, error) {
	c := baseline()
	d := operatorDecoder()
	if err := d.Decode(text, c); err != nil {
		return nil, refusal("%v", d.Locate(name, err))
	}
	c.written, c.variables = d.Lines, d.Variables
	hooks, err := c.extend(extensions)
	if err != nil {
		return nil, err
	}
	c.Dir = dir
	c.catalogue, err = readCatalogue(dir)
	if err != nil {
		return nil, err
	}
	c.fillDefaults(d.Unset)
	if err := c.validate(); err != nil {
		return nil, refusal("%v", d.Locate(name, err))
	}
	// The file's own hooks have the last word.
	c.Hooks = append(hooks, c.Hooks...)
	return c, nil
}

// Default is the configuration of an empty file. Its models come from the keys in the environment.
func Default() *Config {
	c := baseline()
	c.fillDefaults(nil)
	return c
}

// Variables names, in order, the environment variables that decide this configuration and its secrets.
func (c *Config) Variables() []string {
	names := slices.Concat(c.variables, c.SecretVariables())
	if c.modelsFromEnvironment {
		for _, p := range providers {
			names = append(names, p.keyEnv, p.otherKeyEnv, p.urlEnv, p.modelEnv)
		}
	}
	for _, m := range c.Models {
		names = append(append(names, m.APIKeyEnv), cloudVariables[m.Provider]...)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// SecretVariables names the environment variables that hold secrets, but for the models' keys. A name may be empty.
func (c *Config) SecretVariables() []string {
	names := append(slices.Clone(c.Secrets), c.Observability.ExportOnAlert.SecretEnv, c.OIDC.ClientSecretEnv)
	for _, t := range c.Tools {
		names = append(names, t.Env...)
	}
	for _, credential := range c.Sandbox.Credentials {
		names = append(names, credential.SecretEnv)
	}
	for _, n := range c.Notify {
		names = append(names, n.WebhookEnv, n.SecretEnv)
	}
	for _, forge := range c.Forges {
		names = append(names, forge.Variables()...)
	}
	for _, remote := range c.Git {
		names = append(names, remote.PasswordEnv)
	}
	return names
}

func refusal(format string, args ...any) error {
	return failure.New(failure.Fatal, failure.Configuration, format, args...)
}

func operatorDecoder() *yamlfile.Decoder {
	return &yamlfile.Decoder{Expand: true, MayBeUnset: func(path string) bool {
		// Each service loads the whole file, but only orchestrators hold the models' secrets, and only executors MCP's.
		return strings.HasPrefix(path, "models.") ||
			strings.HasPrefix(path, "mcp.") && (strings.Contains(path, ".env.") || strings.Contains(path, ".headers."))
	}}
}

func wrong(path, format string, args ...any) error { return yamlfile.Wrong(path, format, args...) }

func names[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
