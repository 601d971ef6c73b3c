package config_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const threeModels = `models:
  default: {api: openai-chat, model: gpt-5}
  sonnet: {api: anthropic-messages, model: claude-sonnet-5-5}
  google: {api: openai-chat, base_url: "https://generativelanguage.googleapis.com/v1beta/openai", model: gemini-4-carbon}
`

func planSolo(t *testing.T, text, model string) (*harnessv1.Agent, error) {
	plan, err := parse(t, text).Plan(&harnessv1.TaskSpec{Pipeline: "solo", Model: model}, "")
	return plan.GetAgents()["coder"], err
}

func TestARuntimeGetsAModelThatItSpeaksTo(t *testing.T) {
	for runtime, want := range map[string]string{"claude": "sonnet", "codex": "default", "gemini": "google", "opencode": "default", "qwen": "default"} {
		coder, err := planSolo(t, threeModels+"agents: {coder: {runtime: "+runtime+"}}", "")
		require.NoError(t, err)
		require.True(t, coder.GetAcp())
		require.Equal(t, want, coder.GetModel(), runtime)
	}
	_, err := planSolo(t, threeModels+"agents: {coder: {runtime: claude}}", "default")
	require.ErrorContains(t, err, "claude needs a model whose api is anthropic-messages")
	_, err = planSolo(t, "models: {default: {api: openai-chat, model: gpt-5}}\nagents: {coder: {runtime: claude}}", "")
	require.ErrorContains(t, err, "set ANTHROPIC_API_KEY")
}

func TestAPolicyThatARuntimeCannotKeepIsRefusedByName(t *testing.T) {
	for _, c := range []struct{ text, refused string }{
		{`agents: {coder: {runtime: codex, commands: ["go *"]}}`, "`commands`"},
		{`agents: {coder: {runtime: codex, tools: [read, edit]}}`, "`tools` without bash"},
		{`agents: {coder: {runtime: codex, rules: [{when: 'path.endsWith(".pem")'}]}}`, "the rule `path.endsWith"},
		{"agents: {coder: {runtime: codex}}\npolicy: {rules: [{when: 'tool == \"bash\" && command != \"\"'}]}", "the rule `tool == "},
		{"agents: {coder: {runtime: claude}}\nhooks: [{on: before_model, command: audit}]", "the before_model hook `audit`"},
		{"agents: {coder: {runtime: claude}}\nhooks: [{on: before_tool, tools: ['*'], command: audit}]", "the before_tool hook `audit`"},
		{"agents: {coder: {runtime: claude}}\nhooks: [{on: before_tool, tools: ['mcp__*'], command: audit}]", ""},
		{"agents: {coder: {runtime: codex}}\npolicy: {rules: [{when: 'effect == \"external\" && args.n > 1', action: ask}]}", ""},
		{`agents: {coder: {runtime: claude, commands: ["go *"], rules: [{when: 'path.endsWith(".pem")'}]}}`, ""},
	} {
		_, err := planSolo(t, threeModels+c.text, "")
		if c.refused == "" {
			require.NoError(t, err, c.text)
		} else {
			require.ErrorContains(t, err, c.refused, c.text)
		}
	}
}

func TestCodexsLostHelperCountsAsACrash(t *testing.T) {
	runtimes := parse(t, threeModels).Runtimes
	for _, loss := range []string{
		"gRPC code-mode session closed", "code mode session is shutting down", "exec runtime ended unexpectedly",
		"The exec runtime was replaced. Stored values and running cells were lost.", "gRPC code-mode execution driver ended unexpectedly",
	} {
		require.True(t, runtimes["codex"].ReportsCrash(loss), loss)
		require.True(t, runtimes["codex"].ReportsCrash("Script failed\nWall time 0.1 seconds\nOutput:\nScript error:\n"+loss), loss)
	}
	require.False(t, runtimes["codex"].ReportsCrash("Script completed\nOutput:\ngRPC code-mode session closed"), "a command may print those words")
	require.False(t, runtimes["claude"].ReportsCrash("gRPC code-mode session closed"))
}
