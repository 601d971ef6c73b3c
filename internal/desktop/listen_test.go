//go:build unix

package desktop

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/desktop/system"
)

func TestHealthIsServedOnTheSocket(t *testing.T) {
	r := start(t, "")
	r.call("file/stat", object{"path": "~/Desktop"})
	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return r.dial(), nil }}}
	response, err := client.Get("http://desktop/healthz")
	require.NoError(t, err)
	defer response.Body.Close()
	var state health
	require.NoError(t, json.NewDecoder(response.Body).Decode(&state))
	assert.Positive(t, state.UptimeSeconds)
	assert.Positive(t, state.DiskFreeBytes)
	assert.GreaterOrEqual(t, state.Connections, int64(2))
	assert.Equal(t, "file/stat", state.LastCall.Method)
}

func TestTheSocketIsTakenOnlyFromADeadDaemon(t *testing.T) {
	r := prepare(t, "")
	dead, err := net.ListenUnix("unix", &net.UnixAddr{Name: Socket(r.Settings)})
	require.NoError(t, err)
	dead.SetUnlinkOnClose(false)
	require.NoError(t, dead.Close())
	r.start()
	assert.ErrorContains(t, Run(t.Context(), r.Settings, quiet), "already listens")
	assert.NotNil(t, askHealth(t.Context(), Socket(r.Settings)))
	info, err := os.Stat(Socket(r.Settings))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())

	r.put("notes", "mine", 0o600)
	_, err = system.Listen(r.at("notes"), nil)
	assert.Error(t, err)
	assert.Equal(t, "mine", r.get("notes"))
}

// A test cannot count on a second account, so the daemon is told that it has another owner.
func TestOnlyTheOwnerAndListedUsersAreServed(t *testing.T) {
	me := os.Geteuid()
	for listed, want := range map[int]string{me: `"result"`, me + 2: `"code":-32001`} {
		t.Run(want, func(t *testing.T) {
			r := prepare(t, fmt.Sprintf("users: [%d]", listed))
			d, err := newDaemon(r.Settings, quiet)
			require.NoError(t, err)
			d.owner = fmt.Sprint(me + 1)
			serve, err := d.openSocket()
			require.NoError(t, err)
			go serve(t.Context())
			conn := r.dial().(*net.UnixConn)
			_, err = io.WriteString(conn, `{"jsonrpc": "2.0", "id": 1, "method": "daemon/health"}`+"\n")
			require.NoError(t, err)
			_ = conn.CloseWrite()
			answer, _ := io.ReadAll(conn)
			assert.Contains(t, string(answer), want)
		})
	}
}

func TestTCPTakesTLS13AndTheToken(t *testing.T) {
	const token = "0123456789abcdef"
	// This lends a certificate for 127.0.0.1, and a free port.
	lender := httptest.NewTLSServer(nil)
	address, trusting := lender.Listener.Addr().String(), lender.Client().Transport.(*http.Transport).TLSClientConfig
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	r := prepare(t, fmt.Sprintf("tcp: {listen: %q, cert_file: ~/cert, key_file: ~/key, token_file: ~/token}", address))
	r.put("cert", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})), 0o600)
	r.put("key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), 0o600)
	r.put("token", token+"\r\n", 0o600)
	r.start()
	dial := func() net.Conn {
		conn, err := tls.Dial("tcp", address, trusting)
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	for _, first := range []string{
		`{"jsonrpc": "2.0", "id": 1, "method": "daemon/health", "params": {"token": "` + token + `"}}` + "\n",
		`{"jsonrpc": "2.0", "id": 1, "method": "session/hello", "params": {"token": "wrong"}}` + "\n",
		"\n", "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n",
	} {
		conn := dial()
		_, err := io.WriteString(conn, first)
		require.NoError(t, err)
		answer, _ := io.ReadAll(conn)
		assert.Contains(t, string(answer), "-32001", first)
	}
	conn := dial()
	_, err = io.WriteString(conn, "GET /healthz HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer "+token+"\r\n\r\n")
	require.NoError(t, err)
	answer, _ := io.ReadAll(conn)
	assert.Contains(t, string(answer), "uptime_seconds")

	r.client = r.speak(dial())
	r.call("session/hello", object{"token": token})
	assert.Equal(t, "folder", r.call("file/stat", object{"path": "~/Desktop"})["type"])
	_, err = tls.Dial("tcp", address, &tls.Config{RootCAs: trusting.RootCAs, MaxVersion: tls.VersionTLS12})
	assert.ErrorContains(t, err, "protocol version")
}
