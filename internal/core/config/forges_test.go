package config_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
)

func TestAForgeNeedsLittleAndAllowsItsRepositories(t *testing.T) {
	c := parse(t, "forges:\n  - {kind: github, token_env: TOKEN, allow: ['@alice'], repositories: [https://github.com/team/service.git, team/.github]}\n")
	forge := c.Forges[0]
	require.Equal(t, []string{"team/service", "team/.github"}, forge.Repositories)
	require.Equal(t, []any{[]string{"alice"}, "pi-harness", 30 * time.Second, config.Budget{CostUSD: 200, Tokens: 200_000_000}}, []any{forge.Allow, forge.Label, forge.Poll, forge.Budget})
	require.Equal(t, config.GitRemote{URL: "https://github.com/team/service.git", Push: true, Tenants: []string{"default"}, Forge: &forge, Repository: "team/service"}, c.Git[0])
	require.Contains(t, c.Variables(), "TOKEN")
}

func TestMistakesInAForgeAreNamed(t *testing.T) {
	for entry, message := range map[string]string{
		"kind: svn, url: 'https://a.test', token_env: T, repositories: [a/b]":       "forges[0].kind",
		"kind: gitea, token_env: T, repositories: [a/b]":                            "forges[0].url",
		"kind: gitea, url: 'https://u:p@a.test', token_env: T, repositories: [a/b]": "holds credentials",
		"kind: github, repositories: [a/b]":                                         "forges[0].token_env",
		"kind: github, app_id: 1, repositories: [a/b]":                              "both app_id and app_key_env",
		"kind: gitlab, app_id: 1, app_key_env: K, repositories: [a/b]":              "are for GitHub",
		"kind: github, token_env: T":                                                "at least one",
		"kind: github, token_env: T, repositories: [a/b/c]":                         "not a name",
		"kind: gitlab, token_env: T, repositories: [a/../c]":                        "not a name",
		"kind: github, token_env: T, repositories: [a/b, A/B]":                      "already listed",
		"kind: github, token_env: T, repositories: [a/b], poll: 10ms":               "at least 1s",
		"kind: github, token_env: T, repositories: [a/b], budget: {cost_usd: -1}":   "cost_usd",
	} {
		_, err := config.Parse("harness.yaml", []byte("forges:\n  - {"+entry+"}\n"))
		assert.ErrorContains(t, err, message, entry)
	}
}
