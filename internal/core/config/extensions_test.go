package config_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
)

func loadWith(t *testing.T, own string, extensions map[string]string) (*config.Config, error) {
	dir := t.TempDir()
	for name, text := range extensions {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, "extensions", name), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "extensions", name, config.ExtensionFile), []byte(text), 0o600))
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "harness.yaml"), []byte(own), 0o600))
	return config.Load(filepath.Join(dir, "harness.yaml"))
}

func TestExtensionsAddToolsAndTheirHooksRunBeforeTheFilesOwn(t *testing.T) {
	c, err := loadWith(t, "hooks: [{on: before_tool, command: own}]", map[string]string{
		"b":     "hooks: [{on: before_tool, command: b}]\nmcp: {docs: {command: [serve]}}",
		"a":     "\ufeffhooks: [{on: before_tool, command: a}]\r\ntools: {deploy: {command: go}}\r\n",
		"empty": "",
	})
	require.NoError(t, err)
	require.Len(t, c.Hooks, 3)
	assert.Equal(t, []string{"a", "b", "own"}, []string{c.Hooks[0].Command, c.Hooks[1].Command, c.Hooks[2].Command})
	assert.Equal(t, filepath.Join(c.Dir, "extensions", "b"), c.MCP["docs"].Extension)
	assert.Equal(t, "external", c.Tools["deploy"].Effect)
	assert.Equal(t, c.Sandbox.Timeout, c.Tools["deploy"].Timeout)
	assert.Subset(t, c.Agents["coder"].Tools, []string{"deploy", "mcp__docs__*"})
}

func TestAHookOnAMisspeltToolIsRefusedRatherThanNeverRun(t *testing.T) {
	_, err := loadWith(t, "hooks: [{on: before_tool, tools: [Bash], command: guard}]", nil)
	assert.ErrorContains(t, err, `hooks[0].tools names the unknown tool "Bash"; did you mean "bash"?`)
	_, err = loadWith(t, "hooks: [{on: before_tool, tools: [bash, deploy, 'mcp__*'], command: guard}]", nil)
	assert.NoError(t, err)
}

func TestAnExtensionReplacesAndWidensNothing(t *testing.T) {
	for text, want := range map[string]string{
		"tools: {deploy: {command: other}}":    "defined elsewhere too",
		"tools: {bash: {command: other}}":      "extension.yaml line 1: tools.bash takes a name",
		"\nsandbox: {tier: none}":              "extension.yaml line 2: sandbox is for harness.yaml",
		"hooks: [{on: sometime, command: go}]": "extension.yaml line 1: hooks[0].on",
	} {
		_, err := loadWith(t, "tools: {deploy: {command: go}}", map[string]string{"a": text})
		assert.ErrorContains(t, err, want)
	}
}
