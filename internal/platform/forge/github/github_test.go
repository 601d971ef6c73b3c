package github

import (
	"crypto/rand"
	"crypto/rsa"
	"net/http"
	"net/http/httptest"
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

func TestAnEmptyReplyIsNotTakenForATokenOrAnUneditedText(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	g, err := newAdapter(server.URL, "unused")
	require.NoError(t, err)
	_, err = g.histories(t.Context(), "team/service", []string{"node"})
	require.ErrorIs(t, err, errEmptyReply)

	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	g.app = &app{id: 1, key: key}
	_, _, err = g.GitCredentials(t.Context(), "team/service")
	require.ErrorIs(t, err, errEmptyReply)
}
