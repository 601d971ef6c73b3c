package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

const clientSecret = "made-up-client-secret"

const oidcConfig = `
policy:
  rules:
    - {when: 'command.contains("publish")', action: ask, reason: publishing needs a person}
oidc:
  issuer: http://%s
  client_id: console
  client_secret_env: OIDC_SECRET
  console_url: %s
  groups:
    - {group: leads, role: approver}
    - {group: staff, role: viewer}
    - {group: payments, role: admin, tenant: payments}
`

// signOnSite is two gateways behind a load balancer, and a real provider.
type signOnSite struct {
	*fleet.Fleet
	url      string
	provider *fleet.Process
}

func startSignOnSite(t *testing.T) *signOnSite {
	module, err := filepath.Abs("../../.tools/oidc/node_modules/oidc-provider/lib/index.js")
	require.NoError(t, err)
	require.FileExists(t, module, "run `make .tools/oidc/node_modules`")
	node, err := exec.LookPath("node")
	require.NoError(t, err)

	s := new(signOnSite)
	var turn atomic.Int64
	balancer := httptest.NewUnstartedServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		// The two halves of a sign-in never reach the same replica.
		replica, fixed := map[string]int64{"begin": 0, "finish": 1}[filepath.Base(r.In.URL.Path)]
		if !fixed {
			replica = turn.Add(1) % 2
		}
		r.SetURL(&url.URL{Scheme: "http", Host: s.Of("gateway")[replica].Address})
	}})
	s.url = "http://" + balancer.Listener.Addr().String() + "/"
	address := fleet.FreeAddress()
	s.provider = &fleet.Process{
		Name: "provider", Address: address, LogPath: filepath.Join(t.TempDir(), "provider.log"),
		Args: []string{node, "testdata/provider.mjs", module, address, s.url, clientSecret},
	}
	s.Fleet, err = fleet.Start(t.Context(), fleet.Options{
		Bin: site.Bin, Dir: t.TempDir(), Replicas: map[string]int{"gateway": 2}, Env: []string{"OIDC_SECRET=" + clientSecret},
		Config: model.Config(scripted.Chat) + fmt.Sprintf(oidcConfig, address, s.url),
	})
	require.NoError(t, err)
	balancer.Start()
	t.Cleanup(func() { s.provider.Kill(); s.Stop(); balancer.Close() })
	s.awaitGateways(t)
	return s
}

func awaitPage(t *testing.T, address string) {
	require.Eventually(t, func() bool {
		reply, err := http.Get(address)
		return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
	}, patience, 20*time.Millisecond, address)
}

func (s *signOnSite) awaitGateways(t *testing.T) {
	for _, gateway := range s.Of("gateway") {
		awaitPage(t, "http://"+gateway.Address+"/readyz")
	}
}

func (s *signOnSite) restartGateways(t *testing.T, env ...string) {
	for _, gateway := range s.Of("gateway") {
		gateway.Kill()
		require.NoError(t, gateway.Start(env...))
	}
	s.awaitGateways(t)
}

// atProvider opens a page of the console in a new browser, and follows its button to the provider.
func (s *signOnSite) atProvider(t *testing.T, fragment string) *tab {
	b := newTab(t)
	b.visit(s.url + fragment)
	b.click("button", "Continue with 127.0.0.1")
	b.see("[name=login]", "")
	return b
}

func (b *tab) logIn(account string) *tab {
	b.set("login", account)
	b.set("password", "any")
	b.click("button", "Sign-in")
	b.click("button", "Continue")
	return b
}

// session waits until the tab is signed in, and returns its secret.
func (b *tab) session() string {
	b.await(`sessionStorage.getItem("token")`)
	return eval[string](b, `sessionStorage.getItem("token")`)
}

// whoIs asks the first gateway, which did not make the session.
func (s *signOnSite) whoIs(t *testing.T, session string) (string, error) {
	client, err := piharness.Dial(s.Address(), session)
	require.NoError(t, err)
	defer func() { _ = client.Close() }()
	server, err := client.Access.GetServer(t.Context(), &harnessv1.GetServerRequest{})
	token := server.GetToken()
	return token.GetName() + ", " + token.GetRole() + " of " + token.GetTenant(), err
}

func TestPeopleSignInThroughAProvider(t *testing.T) {
	t.Parallel()
	s := startSignOnSite(t)
	refused := func(b *tab, words string) {
		b.see("[role=alert]", words)
		require.False(b, eval[bool](b, `sessionStorage.getItem("token") !== null || location.search !== ""`))
	}

	t.Run("the provider is down", func(t *testing.T) {
		b := newTab(t)
		b.visit(s.url)
		b.click("button", "Continue with")
		refused(b, "does not answer as a sign-in provider")
	})
	require.NoError(t, s.provider.Start())
	awaitPage(t, "http://"+s.provider.Address+"/.well-known/openid-configuration")

	var approver string
	t.Run("an approval carries the person's name", func(t *testing.T) {
		goal := scriptedGoal("Publish", scripted.Steps(scripted.Bash("echo publish"), scripted.Text("Done.")))
		task, err := s.Client.Submit(t.Context(), &harnessv1.TaskSpec{Goal: goal, Pipeline: "solo"})
		require.NoError(t, err)
		b := s.atProvider(t, "#/tasks/"+task.GetId()).logIn("approver")
		approver = b.session()
		who, err := s.whoIs(t, approver)
		require.NoError(t, err)
		require.Equal(t, "Test Approver (approver@example.com), approver of default", who)

		b.click("button", "Approve")
		_, err = s.Client.Wait(t.Context(), task.GetId())
		require.NoError(t, err)
		events, err := s.Client.Tasks.ListEvents(t.Context(), &harnessv1.ListEventsRequest{Id: task.GetId()})
		require.NoError(t, err)
		require.Regexp(t, `by:\s*"Test Approver \(approver@example.com\)"`, events.String())
	})

	t.Run("a person in two tenants chooses one, and signs out", func(t *testing.T) {
		b := s.atProvider(t, "").logIn("consultant")
		b.click("button", "payments")
		session := b.session()
		who, err := s.whoIs(t, session)
		require.NoError(t, err)
		require.Equal(t, "Test Consultant (consultant@example.com), admin of payments", who)

		b.click("button", "Sign out")
		b.see("button", "Continue with")
		require.Eventually(t, func() bool {
			_, err := s.whoIs(t, session)
			return err != nil && strings.Contains(err.Error(), "signed out")
		}, patience, 100*time.Millisecond)
	})

	t.Run("a person in no mapped group", func(t *testing.T) {
		refused(s.atProvider(t, "").logIn("outsider"), "Test Outsider (outsider@example.com) is in no group that may use this server: ask an admin to add one of yours (<b>sales</b>)")
	})

	t.Run("a person who cancels", func(t *testing.T) {
		b := s.atProvider(t, "")
		b.click("a", "Cancel")
		refused(b, "did not sign you in: access_denied")
	})

	t.Run("a bad state", func(t *testing.T) {
		b := s.atProvider(t, "")
		for range 2 { // With an attempt under way, and then with none.
			b.visit(s.url + "?code=made-up&state=made-up")
			refused(b, "that sign-in was not begun in this tab")
		}
	})

	t.Run("a wrong client secret", func(t *testing.T) {
		s.restartGateways(t, "OIDC_SECRET=wrong")
		refused(s.atProvider(t, "").logIn("approver"), "refused this server's client id or secret (invalid_client")
	})

	t.Run("sessions outlive a restart, but not a change of roles", func(t *testing.T) {
		_, err := s.whoIs(t, approver)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(s.ConfigPath(), []byte(strings.Replace(s.Config, "role: approver", "role: viewer", 1)), 0o600))
		s.restartGateways(t)
		_, err = s.whoIs(t, approver)
		require.ErrorContains(t, err, "sign in again")
	})
	require.NotContains(t, s.Logs(), clientSecret)
}
