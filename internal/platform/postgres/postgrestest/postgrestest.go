// Package postgrestest gives each test a fresh database on a real Postgres.
//
// A test binary's tests share one server. It stops, and its files go, when the binary ends in any way.
package postgrestest

import (
	"context"
	"crypto/rand"
	"io"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/platform/postgres"
)

// sweeper waits for its input to close, which happens when the test binary ends.
const sweeper = `read -r _
pidfile="$1/data/postmaster.pid"
kill -QUIT "$(head -n 1 "$pidfile")"
n=0
while [ -e "$pidfile" ] && [ $((n += 1)) -lt 200 ]; do sleep 0.05; done
rm -rf "$1" "$2"`

// lifeline is the sweeper's input. The variable keeps it from being collected and closed.
var lifeline io.WriteCloser

var server = sync.OnceValues(func() (*url.URL, error) {
	dir, err := os.MkdirTemp("", "postgrestest-")
	if err != nil {
		return nil, err
	}
	started, err := postgres.Start(context.Background(), dir)
	if err != nil {
		_ = os.RemoveAll(dir)
		return nil, err
	}
	address, err := url.Parse(started.URL)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("/bin/sh", "-c", sweeper, "sh", dir, address.Query().Get("host"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err = cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		_ = lifeline.Close()
		return nil, err
	}
	return address, nil
})

// URL returns the address of a new, empty database.
func URL(t testing.TB) string {
	t.Helper()
	admin, err := server()
	require.NoError(t, err)
	conn, err := pgx.Connect(t.Context(), admin.String())
	require.NoError(t, err)
	defer func() { _ = conn.Close(t.Context()) }()

	name := "test_" + strings.ToLower(rand.Text())
	_, err = conn.Exec(t.Context(), "CREATE DATABASE "+name)
	require.NoError(t, err)
	address := *admin
	address.Path = "/" + name
	return address.String()
}
