package github

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachKindOfHostHasItsOwnAPIAddresses(t *testing.T) {
	for web, want := range map[string][2]string{
		"https://github.com":           {"https://api.github.com/", "https://api.github.com/graphql"},
		"https://team.ghe.com":         {"https://api.team.ghe.com/", "https://api.team.ghe.com/graphql"},
		"https://git.example.com:8443": {"https://git.example.com:8443/api/v3/", "https://git.example.com:8443/api/graphql"},
	} {
		g, err := newAdapter(web, "unused")
		require.NoError(t, err)
		require.Equal(t, want, [2]string{g.restURL, g.graphURL})
	}
}
