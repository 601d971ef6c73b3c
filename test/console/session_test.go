package console

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSigningOutEndsTheSessionOfATabThatWasElsewhere(t *testing.T) {
	t.Parallel()
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<h1>Elsewhere</h1>") }))
	defer elsewhere.Close()
	away := signedIn(t, site, site.Token)
	require.NotContains(t, eval[string](away, "Object.values(sessionStorage).join()"), site.Token)
	other := away.sibling()
	other.visit("http://" + front)
	other.see(".who", "admin")
	away.visit(elsewhere.URL)
	away.see("h1", "Elsewhere")

	other.click("button", "Sign out")
	other.see("button", "Sign in")
	away.do("setTimeout(() => history.back())")
	away.see("button", "Sign in")
	other.visit("http://" + front)
	other.see("button", "Sign in")
}
