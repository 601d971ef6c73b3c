package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/piharness/pi-harness/internal/platform/sleep"
)

const (
	// startLimit allows for fetching Postgres on the first start.
	startLimit = 5 * time.Minute
	// drainLimit is longer than the services take to drain. Killing the server after it loses nothing.
	drainLimit = 30 * time.Second
	// ErrorPrefix starts the last words of a command that fails, a background server's among them.
	ErrorPrefix = "pi-harness: "
)

// Ensure returns the running server. If there is none, it starts one in the background with the operator's
// file at configPath, which may be empty, and with the extensions of the last one: a crash must not drop a hook.
func (h Home) Ensure(ctx context.Context, configPath string) (*Record, error) {
	return h.ensure(ctx, configPath, h.lastExtensions())
}

// lastExtensions lists the named extensions of the latest server that are still there.
func (h Home) lastExtensions() []string {
	return slices.DeleteFunc(h.last().Settings.Extensions, func(dir string) bool {
		_, err := os.Stat(dir)
		return errors.Is(err, os.ErrNotExist)
	})
}

func (h Home) ensure(ctx context.Context, configPath string, extensions []string) (*Record, error) {
	if record, err := h.Running(); !errors.Is(err, ErrNotRunning) {
		return record, err
	}
	release, err := h.lockStarting(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	return h.start(ctx, configPath, extensions)
}

// LastConfig is the operator's file of the latest server if it is still there, or else the usual one.
func (h Home) LastConfig() (string, error) {
	path := h.last().Settings.ConfigPath
	if _, err := os.Stat(path); err != nil {
		path = ""
	}
	return h.ResolveConfig(path)
}

// stoppedMarker is a file that is there from a person's stop of the server until the next one starts.
const stoppedMarker = "server.stopped"

// KeepStopped is Stop, after which commands that are already running do not start the server again.
func (h Home) KeepStopped(ctx context.Context) (bool, error) {
	if err := os.WriteFile(h.Path(stoppedMarker), nil, 0o600); err != nil && !errors.Is(err, os.ErrNotExist) {
		// A full disk must not keep a server from being stopped.
		slog.Warn("an attached command may start the server again", "error", err)
	}
	return h.Stop(ctx)
}

// Stop ends the server and waits until it has gone. It reports whether there was one.
func (h Home) Stop(ctx context.Context) (bool, error) {
	if _, held, err := h.owner(); err != nil || !held {
		return false, err
	}
	release, err := h.lockStarting(ctx)
	if err != nil {
		return false, err
	}
	defer release()
	return h.stop(ctx)
}

func (h Home) stop(ctx context.Context) (stopped bool, err error) {
	signal := syscall.SIGTERM
	for began := time.Now(); ; stopped = true {
		if _, err := h.Kill(signal); errors.Is(err, ErrNotRunning) {
			return stopped, nil
		} else if err != nil {
			return false, err
		}
		if !sleep.For(ctx, pollEvery) {
			return false, context.Cause(ctx)
		}
		// Signal 0 only asks whether it is still there.
		signal = 0
		if time.Since(began) > drainLimit {
			signal = syscall.SIGKILL
		}
	}
}

// Kill signals the process that the kernel says has the folder, and returns its id, or ErrNotRunning.
func (h Home) Kill(signal syscall.Signal) (int, error) {
	pid, held, err := h.owner()
	switch {
	case err != nil:
		return 0, err
	case !held:
		return 0, ErrNotRunning
	case pid <= 0:
		return 0, fmt.Errorf("the server of %s runs in another container or on another machine: stop it there", h)
	}
	if err := syscall.Kill(pid, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
		return 0, fmt.Errorf("signal process %d: %w", pid, err)
	}
	return pid, nil
}

// start waits out a server that is starting or stopping, and launches one if none is left. The caller has the turn.
func (h Home) start(ctx context.Context, configPath string, extensions []string) (*Record, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startLimit, fmt.Errorf("the local server was not ready after %s: see `pi-harness server logs`", startLimit))
	defer cancel()
	var exited <-chan error
	for {
		if record, err := h.Running(); !errors.Is(err, ErrNotRunning) {
			return record, err
		}
		_, held, err := h.owner()
		if err == nil && !held && exited == nil {
			exited, err = h.launch(configPath, extensions)
		}
		if err == nil && !sleep.For(ctx, pollEvery) {
			err = context.Cause(ctx)
		}
		if err != nil {
			return nil, err
		}
		select {
		case err := <-exited:
			return nil, err
		default:
		}
	}
}

// launch runs this program as a server in a session of its own. The channel says why, should it end.
func (h Home) launch(configPath string, extensions []string) (<-chan error, error) {
	if err := h.checkSameDatabase(); err != nil {
		return nil, err
	}
	if _, _, err := h.LoadConfig(configPath, extensions...); err != nil {
		return nil, err
	}
	program, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("find this program: %w", err)
	}
	log, err := h.OpenLog()
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	logStart, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	server := exec.Command(program, "serve", "--background", "--listen", "127.0.0.1:0", "--config", configPath)
	for _, dir := range extensions {
		server.Args = append(server.Args, "--extension", dir)
	}
	// A token in this shell is meant for some other server, and must not become an admin's here.
	server.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, TokenVariable+"=") })
	server.Env = append(server.Env, HomeVariable+"="+string(h))
	server.Dir, server.Stdout, server.Stderr = string(h), log, log
	server.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := server.Start(); err != nil {
		return nil, fmt.Errorf("start the local server: %w", err)
	}
	exited := make(chan error, 1)
	go func() {
		_ = server.Wait()
		exited <- h.lastWords(logStart, server.ProcessState)
	}()
	return exited, nil
}

func (h Home) lastWords(logStart int64, state *os.ProcessState) error {
	log, _ := os.ReadFile(h.LogPath())
	_, words, found := strings.Cut("\n"+string(log[min(logStart, int64(len(log))):]), "\n"+ErrorPrefix)
	if !found {
		return fmt.Errorf("the local server ended while starting (%s): see `pi-harness server logs`", state)
	}
	err := fmt.Errorf("the local server could not start: %s", strings.TrimSpace(words))
	if state.ExitCode() == 2 {
		return ConfigError{err}
	}
	return err
}

// UnloadRemoved stops the server if it still runs an extension whose folder is gone.
func (h Home) UnloadRemoved(ctx context.Context) error {
	record, err := h.Running()
	switch {
	case errors.Is(err, ErrNotRunning):
		return nil
	case err != nil:
		return err
	case slices.Equal(record.Settings.Extensions, h.lastExtensions()):
		return nil
	case !record.Background:
		return errors.New("the extension is no longer trusted, but `pi-harness serve` still runs it: restart that server without it")
	}
	// The next command starts it again, and its tasks go on from their checkpoints.
	_, err = h.Stop(ctx)
	return err
}
