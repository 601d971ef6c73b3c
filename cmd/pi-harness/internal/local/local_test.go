package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/core/config"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// These tests are about the folder's locks and records, so their server is a process that keeps to those
// and answers one call. The command line's tests run the whole server.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		if err := serveOneCall(slices.Contains(os.Args, "--background"), os.Args[len(os.Args)-1]); err != nil {
			fmt.Fprintln(os.Stderr, ErrorPrefix+err.Error())
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

type taskLister struct {
	harnessv1.UnimplementedTaskServiceServer
	home  Home
	token string
}

func (l taskLister) ListTasks(ctx context.Context, _ *harnessv1.ListTasksRequest) (*harnessv1.ListTasksResponse, error) {
	if !slices.Equal(metadata.ValueFromIncomingContext(ctx, "authorization"), []string{"Bearer " + l.token}) {
		return nil, status.Error(codes.Unauthenticated, "wrong token")
	}
	if _, err := os.Stat(l.home.Path("busy")); err == nil {
		return &harnessv1.ListTasksResponse{Tasks: []*harnessv1.Task{{Id: "busy-task"}}}, nil
	}
	return &harnessv1.ListTasksResponse{}, nil
}

func serveOneCall(background bool, configPath string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	home := Home(os.Getenv(HomeVariable))
	if _, err := os.Stat(home.Path("broken")); err == nil {
		return errors.New("the disk is full")
	}
	_, settings, err := home.LoadConfig(configPath)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	claim, err := home.Claim(ctx, background)
	if err != nil {
		return err
	}
	defer claim.Release()
	record := Record{PID: os.Getpid(), Address: listener.Addr().String(), Token: fmt.Sprint("token-", os.Getpid()), Background: background, Settings: settings}
	server := grpc.NewServer()
	harnessv1.RegisterTaskServiceServer(server, taskLister{home: home, token: record.Token})
	go func() { _ = server.Serve(listener) }()
	if err := claim.Publish(record); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

const oneModel = "models:\n  default: {base_url: 'http://127.0.0.1:1/v1', model: %s, api_key_env: TEST_MODEL_KEY}\n"

func newHome(t *testing.T) Home {
	home := Home(filepath.Join(t.TempDir(), "data"))
	require.NoError(t, home.Create())
	writeConfig(t, home, "first", "")
	t.Setenv("TEST_MODEL_KEY", "first key")
	t.Cleanup(func() {
		_, err := home.Stop(context.Background())
		require.NoError(t, err)
	})
	return home
}

func writeConfig(t *testing.T, home Home, model, more string) {
	require.NoError(t, os.WriteFile(home.ConfigPath(), []byte(fmt.Sprintf(oneModel, model)+more), 0o600))
}

// apply returns the server's process id and what was said to have changed.
func apply(t *testing.T, home Home, wanted ConfigRequest) (pid int, change string, err error) {
	wanted.Restarting = func(what string) { change = what }
	release, err := home.Apply(t.Context(), wanted)
	if err != nil {
		return 0, "", err
	}
	defer release()
	record, err := home.Running()
	if err != nil {
		return 0, "", err
	}
	return record.PID, change, nil
}

func crash(t *testing.T, home Home) {
	_, err := home.Kill(syscall.SIGKILL)
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		_, err := home.Kill(0)
		return errors.Is(err, ErrNotRunning)
	}, time.Minute, pollEvery)
}

func foreground(t *testing.T, home Home) *exec.Cmd {
	server := exec.Command(os.Args[0], "serve", home.ConfigPath())
	server.Env = append(os.Environ(), HomeVariable+"="+string(home))
	require.NoError(t, server.Start())
	go func() { _ = server.Wait() }()
	require.Eventually(t, func() bool {
		record, err := home.Running()
		return err == nil && record.PID == server.Process.Pid
	}, time.Minute, pollEvery)
	return server
}

func TestTheDataFolderIsPrivateAndIgnoredByGit(t *testing.T) {
	home := Home(t.TempDir())
	require.NoError(t, os.Chmod(string(home), 0o755))
	require.NoError(t, home.Create())
	info, err := os.Stat(string(home))
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o700), info.Mode().Perm())
	require.FileExists(t, home.Path(".gitignore"))

	used := Home(t.TempDir())
	require.NoError(t, os.WriteFile(used.Path("notes.txt"), nil, 0o600))
	require.NoError(t, used.Create())
	require.NoFileExists(t, used.Path(".gitignore"), "it would hide the user's own files from git")
}

func TestCommandsAtOnceShareOneServer(t *testing.T) {
	home := newHome(t)
	pids, errs := make([]int, 8), make([]error, 8)
	var group sync.WaitGroup
	for i := range pids {
		group.Go(func() { pids[i], _, errs[i] = apply(t, home, ConfigRequest{}) })
	}
	group.Wait()
	require.NoError(t, errors.Join(errs...))
	require.Len(t, slices.Compact(pids), 1)
}

func TestNothingIsSentToAProcessThatTookTheRecordedPort(t *testing.T) {
	home := newHome(t)
	record, err := home.Ensure(t.Context(), home.ConfigPath())
	require.NoError(t, err)
	crash(t, home)
	var newcomer net.Listener
	require.Eventually(t, func() bool {
		newcomer, err = net.Listen("tcp", record.Address)
		return err == nil
	}, time.Minute, pollEvery)
	defer func() { _ = newcomer.Close() }()

	list := func(restartLast bool) error {
		client, err := home.Dial(restartLast)
		require.NoError(t, err)
		defer func() { _ = client.Close() }()
		_, err = client.Tasks.ListTasks(t.Context(), &harnessv1.ListTasksRequest{})
		return err
	}
	require.ErrorContains(t, list(false), ErrNotRunning.Error())
	require.NoError(t, list(true))
	require.NoError(t, newcomer.(*net.TCPListener).SetDeadline(time.Now().Add(50*time.Millisecond)))
	_, err = newcomer.Accept()
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestAClientBringsTheServerBackOnlyWithItsKeys(t *testing.T) {
	home := newHome(t)
	_, err := home.Ensure(t.Context(), home.ConfigPath())
	require.NoError(t, err)
	client, err := home.Dial(true)
	require.NoError(t, err)
	defer func() { _ = client.Close() }()
	list := func() error {
		_, err := client.Tasks.ListTasks(t.Context(), &harnessv1.ListTasksRequest{})
		return err
	}
	require.NoError(t, list())
	crash(t, home)
	require.Eventually(t, func() bool { return list() == nil }, time.Minute, pollEvery)

	crash(t, home)
	t.Setenv("TEST_MODEL_KEY", "")
	require.ErrorContains(t, home.restartLast(t.Context(), time.Time{}), "lacks its TEST_MODEL_KEY")
}

func TestAClientLeavesAServerThatAPersonStopped(t *testing.T) {
	home := newHome(t)
	_, err := home.Ensure(t.Context(), home.ConfigPath())
	require.NoError(t, err)
	_, err = home.KeepStopped(t.Context())
	require.NoError(t, err)
	require.ErrorContains(t, home.restartLast(t.Context(), time.Time{}), "was stopped")

	require.NoError(t, home.restartLast(t.Context(), time.Now()), "a later command starts it")
	crash(t, home)
	require.NoError(t, home.restartLast(t.Context(), time.Time{}), "a crash after the next start is mended as before")
}

func TestAChangeRestartsABackgroundServer(t *testing.T) {
	home := newHome(t)
	pid, _, err := apply(t, home, ConfigRequest{})
	require.NoError(t, err)
	for _, step := range []struct {
		do     func()
		change string
	}{
		{func() {}, ""},
		{func() { t.Setenv("TEST_MODEL_KEY", "second key") }, "TEST_MODEL_KEY"},
		{func() { t.Setenv("TEST_MODEL_KEY", "") }, ""},
		{func() { writeConfig(t, home, "second", "") }, "the configuration in " + string(home)},
		{func() { require.NoError(t, os.CopyFS(home.Path("skills"), os.DirFS("allinone"))) }, "the configuration in " + string(home)},
	} {
		step.do()
		now, change, err := apply(t, home, ConfigRequest{})
		require.NoError(t, err)
		require.Equal(t, step.change, change)
		require.Equal(t, step.change != "", now != pid)
		pid = now
	}

	writeConfig(t, home, "third", "")
	record, err := home.Ensure(t.Context(), home.ConfigPath())
	require.NoError(t, err)
	require.Equal(t, pid, record.PID, "a command that only reads restarts nothing")
}

func TestABadConfigurationLeavesTheServerAlone(t *testing.T) {
	home := newHome(t)
	pid, _, err := apply(t, home, ConfigRequest{})
	require.NoError(t, err)
	writeConfig(t, home, "first", "limitz: {}\n")
	_, _, err = apply(t, home, ConfigRequest{})
	require.ErrorAs(t, err, new(ConfigError))
	require.ErrorContains(t, err, "line 3")

	writeConfig(t, home, "second", "")
	_, _, err = apply(t, home, ConfigRequest{Check: func(*config.Config) error { return errors.New("no such pipeline") }})
	require.ErrorContains(t, err, "no such pipeline")
	record, err := home.Running()
	require.NoError(t, err)
	require.Equal(t, pid, record.PID)
}

func TestARefusalNamesTheFileThatTheRunningServerWasGiven(t *testing.T) {
	home, other := newHome(t), filepath.Join(t.TempDir(), "other.yaml")
	require.NoError(t, os.Rename(home.ConfigPath(), other))
	_, _, err := apply(t, home, ConfigRequest{ConfigFlag: other})
	require.NoError(t, err)
	_, _, err = apply(t, home, ConfigRequest{Check: func(*config.Config) error { return errors.New("no model") }})
	require.ErrorContains(t, err, "pass --config "+other)
}

func TestATaskAtWorkKeepsItsModelButGetsANewKey(t *testing.T) {
	home := newHome(t)
	_, _, err := apply(t, home, ConfigRequest{})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(home.Path("busy"), nil, 0o600))

	t.Setenv("TEST_MODEL_KEY", "second key")
	_, change, err := apply(t, home, ConfigRequest{})
	require.NoError(t, err)
	require.Equal(t, "TEST_MODEL_KEY", change)

	writeConfig(t, home, "second", "")
	_, _, err = apply(t, home, ConfigRequest{})
	require.ErrorAs(t, err, new(ConfigError))
	require.ErrorContains(t, err, "busy-task")
}

func TestAForegroundServerTakesOverAndIsNeverReplaced(t *testing.T) {
	home := newHome(t)
	_, err := home.Ensure(t.Context(), home.ConfigPath())
	require.NoError(t, err)
	server := foreground(t, home)

	second := exec.Command(server.Path, server.Args[1:]...)
	second.Env = server.Env
	output, err := second.CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(output), "already runs")

	t.Setenv("TEST_MODEL_KEY", "")
	pid, _, err := apply(t, home, ConfigRequest{Check: func(*config.Config) error { return errors.New("this shell has no key") }})
	require.NoError(t, err, "a second shell needs no key")
	require.Equal(t, server.Process.Pid, pid)

	t.Setenv("TEST_MODEL_KEY", "second key")
	_, _, err = apply(t, home, ConfigRequest{})
	require.ErrorAs(t, err, new(ConfigError))
	require.ErrorContains(t, err, "TEST_MODEL_KEY differs")

	extension := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(extension, config.ExtensionFile), nil, 0o600))
	_, _, err = apply(t, home, ConfigRequest{Extensions: []string{extension}})
	require.ErrorContains(t, err, "restart that server with --extension "+extension)
}

func TestAServerThatCannotStartSaysWhy(t *testing.T) {
	home := newHome(t)
	require.NoError(t, os.WriteFile(home.Path("broken"), nil, 0o600))
	_, err := home.Ensure(t.Context(), "")
	require.EqualError(t, err, "the local server could not start: the disk is full")
}
