//go:build unix

package desktop

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sourcegraph/jsonrpc2"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/desktop/settings"
)

const patience = time.Minute

type object = map[string]any

var quiet = slog.New(slog.DiscardHandler)

// rig is a daemon in a home of its own, with no display. Its client is a stock JSON-RPC library.
type rig struct {
	testing.TB
	*settings.Settings
	client   *jsonrpc2.Conn
	progress chan string
}

func prepare(t testing.TB, config string) *rig {
	// The test's own folder can have a name too long for a socket.
	home, err := os.MkdirTemp("", "home")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	home, err = filepath.EvalSymlinks(home)
	require.NoError(t, err)
	t.Setenv("HOME", home)
	for _, name := range []string{settings.HomeVariable, settings.SocketVariable, "DISPLAY", "WAYLAND_DISPLAY"} {
		t.Setenv(name, "")
	}
	r := &rig{TB: t, Settings: &settings.Settings{Home: home}, progress: make(chan string, 100)}
	for _, folder := range []string{"Desktop", "Documents", "Downloads"} {
		require.NoError(t, os.Mkdir(r.at(folder), 0o755))
	}
	r.put(".pi-harness-desktop/desktop.yaml", config, 0o600)
	r.Settings, err = settings.Load("")
	require.NoError(t, err)
	return r
}

func start(t testing.TB, config string) *rig { return prepare(t, config).start() }

func (r *rig) start() *rig {
	ended := make(chan error, 1)
	go func() { ended <- Run(r.Context(), r.Settings, quiet) }()
	require.Eventually(r, func() bool { return len(ended) > 0 || askHealth(r.Context(), Socket(r.Settings)) != nil }, patience, 5*time.Millisecond)
	if len(ended) > 0 {
		r.Fatal(<-ended)
	}
	r.Cleanup(func() { require.NoError(r, <-ended) })
	r.client = r.speak(r.dial())
	return r
}

func (r *rig) dial() net.Conn {
	conn, err := net.Dial("unix", Socket(r.Settings))
	require.NoError(r, err)
	r.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (r *rig) speak(conn net.Conn) *jsonrpc2.Conn {
	return jsonrpc2.NewConn(r.Context(), jsonrpc2.NewPlainObjectStream(conn), r, jsonrpc2.SetLogger(r))
}

func (r *rig) Printf(string, ...any) {}

func (r *rig) Handle(_ context.Context, _ *jsonrpc2.Conn, notice *jsonrpc2.Request) {
	r.progress <- notice.Method + " " + string(*notice.Params)
}

func (r *rig) at(name string) string { return filepath.Join(r.Home, name) }

func (r *rig) put(name, text string, mode os.FileMode) {
	require.NoError(r, os.MkdirAll(filepath.Dir(r.at(name)), 0o755))
	require.NoError(r, os.WriteFile(r.at(name), []byte(text), mode))
}

func (r *rig) get(name string) string {
	text, err := os.ReadFile(r.at(name))
	require.NoError(r, err)
	return string(text)
}

func (r *rig) call(method string, params object) (result object) {
	r.Helper()
	require.NoError(r, r.client.Call(r.Context(), method, params, &result))
	return result
}

// refused returns the message of a call that must fail with this code.
func (r *rig) refused(code int64, method string, params object) string {
	r.Helper()
	var failure *jsonrpc2.Error
	require.True(r, errors.As(r.client.Call(r.Context(), method, params, nil), &failure), "%s %.200v was not refused", method, params)
	require.Equal(r, code, failure.Code, failure.Message)
	return failure.Message
}

func (r *rig) audit() (entries []auditEntry) {
	for line := range strings.Lines(r.get(".pi-harness-desktop/audit.jsonl")) {
		var entry auditEntry
		require.NoError(r, json.Unmarshal([]byte(line), &entry))
		entries = append(entries, entry)
	}
	return entries
}
