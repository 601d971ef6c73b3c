package registry

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/tools/packages/manifest"
	"github.com/piharness/pi-harness/internal/tools/packages/registrytest"
	"github.com/piharness/pi-harness/internal/tools/sandbox/proxy"
)

// TestMain keeps the settings of whoever runs the tests out of them.
func TestMain(m *testing.M) {
	for _, name := range variables {
		_ = os.Unsetenv(name)
	}
	os.Exit(m.Run())
}

type files = map[string]string

func writeFiles(t *testing.T, dir string, all files) string {
	for name, content := range all {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return dir
}

func settingsOf(t *testing.T, home, env files) *Settings {
	all := files{"HOME": writeFiles(t, t.TempDir(), home)}
	all["CARGO_HOME"] = all["HOME"] + "/.cargo"
	maps.Copy(all, env)
	return ReadSettings(all, Project{})
}

// rig is a project, and a user whose tools are set to a mock registry that needs a password.
type rig struct {
	*testing.T
	registry *registrytest.Registry
	settings *Settings
	proxy    *proxy.Proxy
	cache    Cache
	dir      string
	start    []manifest.Need
	approved []string
	server   *Server
}

const password = "s3cr3t-pa55"

func newRig(t *testing.T, project files) *rig {
	t.Parallel()
	r := &rig{T: t, registry: registrytest.New(t), cache: Cache(t.TempDir()), dir: writeFiles(t, t.TempDir(), project)}
	for _, names := range [][]string{{"oldroot", "oldmid"}, {"oldmid", "oldleaf"}, {"oldleaf"}, {"newroot", "newmid"}, {"newmid", "newleaf"}, {"newleaf"}, {"other"}} {
		r.registry.Publish(names[0], "1.0.0", names[1:]...)
	}
	r.registry.Require(basic("me", password))
	at, host := r.registry.URL, r.registry.URL[len("http://"):]
	r.settings = settingsOf(t, files{
		".npmrc":                  "registry=" + at + "/npm\n//" + host + "/npm/:_auth=" + basic("me", password)[len("Basic "):],
		".config/pip/pip.conf":    "[global]\nindex-url = http://me:" + password + "@" + host + "/simple",
		".config/go/env":          "GOPROXY=" + at + "/go\nGONOSUMDB=example.com",
		".cargo/config.toml":      "[source.crates-io]\nreplace-with = 'corp'\n[registries.corp]\nindex = 'sparse+" + at + "/crates/'",
		".cargo/credentials.toml": "[registries.corp]\ntoken = '" + basic("me", password) + "'",
		".m2/settings.xml": "<settings><mirrors><mirror><id>corp</id><url>" + at + "/maven</url><mirrorOf>*</mirrorOf></mirror></mirrors>" +
			"<servers><server><id>corp</id><username>me</username><password>" + password + "</password></server></servers></settings>",
	}, nil)
	var err error
	r.proxy, err = proxy.New(config.Sandbox{})
	require.NoError(t, err)
	r.start, _ = r.needs(t.Context())
	r.restart()
	return r
}

func (r *rig) needs(context.Context) (needs []manifest.Need, err error) {
	entries, err := os.ReadDir(r.dir)
	for _, entry := range entries {
		text, _ := os.ReadFile(filepath.Join(r.dir, entry.Name()))
		needs = append(needs, manifest.Parse(entry.Name(), text)...)
	}
	return needs, err
}

// restart forgets all that the server has learned, as a move to another executor does.
func (r *rig) restart() {
	r.server = New(Options{Settings: r.settings, Cache: r.cache, Transport: r.proxy.RegistryTransport, Scope: Scope{
		Start: func(context.Context) ([]manifest.Need, error) { return r.start, nil }, Current: r.needs, Approved: func() []string { return r.approved },
	}})
}

// run runs a script with an empty home, and returns its output and the packages that it was refused.
func (r *rig) run(script string) (output string, refused []string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(r, err)
	call := r.proxy.Serve(listener, nil, r.server)
	defer call.Close()
	home := writeFiles(r.T, r.TempDir(), files{"ca.pem": string(r.proxy.Authority())})
	endpoint := Endpoint{Proxy: call.URL(), Direct: call.DirectURL(), CAFile: home + "/ca.pem", ScriptShell: "/bin/sh"}
	writeFiles(r.T, home, r.settings.HomeFiles(endpoint))
	command := exec.CommandContext(r.Context(), "sh", "-c", script)
	command.Dir = r.dir
	command.Env = []string{"HOME=" + home, "MAVEN_OPTS=-Duser.home=" + home, "GOFLAGS=-modcacherw", "PIP_DISABLE_PIP_VERSION_CHECK=1", "npm_config_update_notifier=false"}
	own, _ := os.UserHomeDir()
	for name, fallback := range (files{"PATH": "", "JAVA_HOME": "", "RUSTUP_HOME": own + "/.rustup", "PYENV_ROOT": own + "/.pyenv"}) {
		command.Env = append(command.Env, name+"="+cmp.Or(os.Getenv(name), fallback))
	}
	for name, value := range r.settings.Env(endpoint) {
		command.Env = append(command.Env, name+"="+value)
	}
	require.NotContains(r, fmt.Sprint(command.Env, r.settings.HomeFiles(endpoint)), password)
	text, err := command.CombinedOutput()
	return string(text), r.server.TakeReport(r.Context()).New, err
}

func (r *rig) succeeds(script string) string {
	r.Helper()
	output, refused, err := r.run(script)
	require.NoError(r, err, output)
	require.Empty(r, refused)
	return output
}

// get makes a request as the sandbox's proxy hands it over.
func (r *rig) get(method, address string, header ...string) (int, string) {
	request := httptest.NewRequestWithContext(r.Context(), method, "/", nil)
	var err error
	request.URL, err = url.Parse(address)
	require.NoError(r, err)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	recorder := httptest.NewRecorder()
	r.server.ServeHTTP(recorder, request)
	body, _ := io.ReadAll(recorder.Body)
	return recorder.Code, string(body)
}

func (r *rig) status(address string) int {
	status, _ := r.get(http.MethodGet, address)
	return status
}
