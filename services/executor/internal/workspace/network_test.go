package workspace

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/platform/postgres"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func withService(id, command, ready string) *executorv1.Environment {
	return &executorv1.Environment{BaseSnapshot: id, Local: plainHost(), Services: []*harnessv1.Service{{Name: "db", Command: command, Ready: ready}}}
}

func TestTwoWorkspacesUseTheSameFixedPort(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		if f.tier == sandbox.Seatbelt {
			f.Skip("macOS has no private ports")
		}
		const fetch = "curl -sf 127.0.0.1:8080/name"
		workspaces := map[string]*Workspace{}
		for _, name := range []string{"one", "two"} {
			id := f.snapshot(tree{"name": name})
			workspaces[name] = f.openIn(id, withService(id, "python3 -m http.server -b 127.0.0.1 8080", fetch))
		}
		for range 2 {
			for name, w := range workspaces {
				assert.Equal(f, name, f.succeeds(w, fetch))
			}
		}
	})
}

func TestPostgresRunsAsAServiceEvenUnderRoot(t *testing.T) {
	programs, _ := postgres.Installed(t.Context())
	require.NotEmpty(t, programs, "run scripts/need postgres")
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		environment := withService("", `rm -rf ~/db; initdb -U postgres --no-sync ~/db && exec postgres -D ~/db -k ""`, "pg_isready -h localhost")
		environment.Local.Env["PATH"] = programs + ":" + environment.Local.Env["PATH"]
		w := f.openIn("", environment)
		assert.Equal(f, "5432|127.0.0.1", f.succeeds(w, "psql -h 127.0.0.1 -U postgres -Atc 'select inet_server_port(), inet_client_addr()'"))
		assert.Equal(f, fmt.Sprint(os.Geteuid()), f.succeeds(w, "id -u"))
	})
}

func TestServicesLiveAsLongAsTheWorkspace(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		mark := marker()
		w := f.openIn("", withService("", "printf x >> $TMPDIR/starts; exec sleep "+mark, "pgrep -fx 'sleep "+mark+"'"))
		f.succeeds(w, "touch a; sleep 600 &")
		require.NoError(f, w.Reset(f.Context(), ""))
		assert.Equal(f, "x", f.succeeds(w, "ls; cat $TMPDIR/starts"))
		assert.Equal(f, 1, sleeping(f.T, mark))

		for _, s := range w.services.running {
			s.stop()
			<-s.Ended
		}
		assert.Equal(f, "xx", f.succeeds(w, "cat $TMPDIR/starts"))
		require.NoError(f, w.Close())
		assert.Zero(f, sleeping(f.T, mark))

		_, err := f.openIn("", withService("", "echo bad flag; exit 2", "false")).Run(f.Context(), Command{Script: "true"})
		var failure *ServiceError
		require.ErrorAs(f, err, &failure)
		assert.Regexp(f, `(?s)"db" ended with status 2.*bad flag`, failure.Error())
	})
}

func TestNetworkIsGrantedByHostForOneCall(t *testing.T) {
	t.Setenv("REGISTRY_TOKEN", "secret\n")
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, "authorized=", r.Header.Get("Authorization") == "Bearer secret")
	})
	plain, public, private := httptest.NewServer(handler), httptest.NewTLSServer(handler), httptest.NewTLSServer(handler)
	defer plain.Close()
	defer public.Close()
	defer private.Close()
	host := func(s *httptest.Server) string { return s.Listener.Addr().String() }
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: public.Certificate().Raw})
	settings := config.Sandbox{
		SetupNetwork: []string{host(private)},
		CAFile:       filepath.Join(writeTree(t, t.TempDir(), tree{"ca.pem": string(certificate)}), "ca.pem"),
		Credentials:  []config.Credential{{Host: host(private), SecretEnv: "REGISTRY_TOKEN"}},
	}
	for _, tier := range testedTiers() {
		f := newFixture(t, tier, settings)
		w := f.openIn("", &executorv1.Environment{Local: plainHost(), Setup: "mkdir deps; curl -sSf -o deps/lib " + private.URL})
		assert.Equal(t, "authorized=true", f.read(w, "deps/lib"))
		for server, want := range map[*httptest.Server]string{plain: "authorized=false", public: "authorized=false", private: "authorized=true"} {
			_, output := f.run(w, Command{Script: "curl -sSf " + server.URL, Network: []string{host(server)}})
			assert.Equal(t, want, output)
		}
		result, output := f.run(w, Command{Script: "env; echo $http_proxy > $TMPDIR/proxy; curl -sSfv " + plain.URL, Network: []string{host(private)}})
		assert.False(t, result.OK())
		assert.Contains(t, result.Note, "refused connections to "+host(plain))
		assert.NotContains(t, output, "secret")
		f.fails(w, "curl -sSf -x $(cat $TMPDIR/proxy) -k "+private.URL)
	}
}
