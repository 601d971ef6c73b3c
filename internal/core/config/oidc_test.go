package config_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
)

func TestMistakesInSignInSettingsAreNamed(t *testing.T) {
	const good = `oidc: {issuer: "https://id.example.com", client_id: c, console_url: "https://h.example.com/", groups: [{group: g, role: viewer}]}`
	require.Equal(t, "g", parse(t, good).OIDC.Groups[0].Group)
	for _, c := range []struct{ old, new, message string }{
		{"https://id", "http://id", "oidc.issuer must start with https://"},
		{"client_id: c,", "", "oidc.client_id is missing"},
		{"https://h.", "h.", "oidc.console_url must be an address"},
		{"{group: g, role: viewer}", "", "nobody could sign in"},
		{"viewer", "worker", `oidc.groups[0].role is "worker"`},
		{"viewer", "viewer, tenant: My Team", "oidc.groups[0].tenant takes"},
	} {
		_, err := config.Parse("harness.yaml", []byte(strings.Replace(good, c.old, c.new, 1)))
		require.ErrorContains(t, err, c.message)
	}
}
