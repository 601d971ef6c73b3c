package postgres_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/platform/postgres"
)

const ownerVariable = "POSTGRES_TEST_OWNER_OF"

// TestMain doubles as a process that owns a server until it is killed.
func TestMain(m *testing.M) {
	dir := os.Getenv(ownerVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	server, err := postgres.Start(context.Background(), dir)
	if err != nil {
		panic(err)
	}
	fmt.Println(server.Pid(), server.URL)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func start(t *testing.T, dir string) *postgres.Server {
	t.Helper()
	server, err := postgres.Start(t.Context(), dir)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	return server
}

func query(address, sql string) (result string, err error) {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, address)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close(ctx) }()
	results, err := conn.PgConn().Exec(ctx, sql).ReadAll()
	if err != nil {
		return "", err
	}
	return string(results[len(results)-1].Rows[0][0]), nil
}

func requireResult(t *testing.T, address, sql, want string) {
	t.Helper()
	got, err := query(address, sql)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

const (
	save = `CREATE TABLE kept AS SELECT 'work' AS value; TABLE kept`
	load = `TABLE kept`
)

func TestServerIsPrivateDurableAndCanBeCopied(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), strings.Repeat("a long name, ", 12), "données")
	began := time.Now()
	server := start(t, dir)
	t.Log("first start:", time.Since(began))
	requireResult(t, server.URL, `SELECT current_setting('fsync') || ':' || current_setting('listen_addresses')`, "on:")
	requireResult(t, server.URL, save, "work")

	address, err := url.Parse(server.URL)
	require.NoError(t, err)
	socket := address.Query().Get("host")
	for _, path := range []string{socket, filepath.Join(dir, "data"), filepath.Join(dir, "url"), filepath.Join(dir, "password")} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, path)
	}
	address.User = url.UserPassword(address.User.Username(), "wrong")
	_, err = query(address.String(), load)
	assert.ErrorContains(t, err, "password authentication failed")
	_, err = postgres.Start(t.Context(), dir)
	assert.ErrorContains(t, err, "another process is using the folder")

	require.NoError(t, server.Stop())
	assert.NoDirExists(t, socket)
	backup := filepath.Join(t.TempDir(), "backup")
	require.NoError(t, exec.Command("cp", "-Rp", dir, backup).Run())
	assert.Equal(t, server.URL, start(t, dir).URL)
	restored := start(t, backup)
	assert.NotEqual(t, server.URL, restored.URL)
	requireResult(t, restored.URL, load, "work")
}

func TestStartGoesOnAfterAnythingIsKilled(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	self, err := os.Executable()
	require.NoError(t, err)
	owner := exec.Command(self)
	owner.Env, owner.Stderr = append(os.Environ(), ownerVariable+"="+dir), os.Stderr
	lifeline, err := owner.StdinPipe()
	require.NoError(t, err)
	defer func() { _ = lifeline.Close() }()
	output, err := owner.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, owner.Start())
	var orphan int
	var address string
	_, err = fmt.Fscanln(bufio.NewReader(output), &orphan, &address)
	require.NoError(t, err)
	requireResult(t, address, save, "work")

	require.NoError(t, owner.Process.Kill())
	require.Error(t, owner.Wait())
	server := start(t, dir)
	requireResult(t, server.URL, load, "work")
	state, _ := exec.Command("ps", "-o", "stat=", "-p", fmt.Sprint(orphan)).Output()
	assert.Regexp(t, `^\s*(Z.*)?\s*$`, string(state), "the orphan has exited")

	killed := server.Pid()
	require.NoError(t, syscall.Kill(killed, syscall.SIGKILL))
	require.Eventually(t, func() bool {
		value, _ := query(server.URL, load)
		return server.Pid() != killed && value == "work"
	}, time.Minute, 20*time.Millisecond, "the server comes back by itself")
}

func TestDamagedClusterIsNeverReplaced(t *testing.T) {
	dir := t.TempDir()
	precious := filepath.Join(dir, "data", "base")
	require.NoError(t, os.MkdirAll(precious, 0o700))
	_, err := postgres.Start(t.Context(), dir)
	assert.ErrorContains(t, err, "restore it from a backup")
	assert.DirExists(t, precious)
}
