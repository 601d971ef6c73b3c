package local

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gofrs/flock"

	"github.com/piharness/pi-harness/internal/core/config"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// ConfigRequest is the configuration that a command wants its task to run under.
type ConfigRequest struct {
	// ConfigFlag is the value of --config.
	ConfigFlag string
	// Extensions are the absolute paths of more extensions to load.
	Extensions []string
	// Continues says that the task has run before, so with no flag the last server's file still applies.
	Continues bool
	// Check, if set, may refuse the configuration before any server is started or disturbed.
	// It is not called when the server has keys that this shell lacks.
	Check func(*config.Config) error
	// Restarting is told what changed.
	Restarting func(change string)
}

// Apply makes sure that a server runs with the requested configuration and this shell's keys: it starts one,
// restarts one, or refuses with a ConfigError. No other command changes that until release is called.
func (h Home) Apply(ctx context.Context, wanted ConfigRequest) (release func(), err error) {
	// Commands that agree with the server go side by side. One that must restart it waits to be alone.
	for _, alone := range []bool{false, true} {
		take := (*flock.Flock).TryRLockContext
		if alone {
			take = (*flock.Flock).TryLockContext
		}
		release, err = h.lock(ctx, "config.lock", take)
		if err != nil {
			return nil, err
		}
		err = h.apply(ctx, wanted, alone)
		if err == nil {
			return release, nil
		}
		release()
		if !errors.Is(err, errNotAlone) {
			break
		}
	}
	return nil, err
}

var errNotAlone = errors.New("the server must restart")

func (h Home) apply(ctx context.Context, wanted ConfigRequest, alone bool) error {
	record, err := h.Running()
	if err != nil && !errors.Is(err, ErrNotRunning) {
		return err
	}
	configPath, err := h.requestedConfig(wanted, record)
	if err != nil {
		return err
	}
	extensions := wanted.Extensions
	if len(extensions) == 0 && wanted.asksNothingOf(record) {
		extensions = h.lastExtensions()
	}
	if record != nil && h.change(record, configPath, extensions) == "" && (wanted.Check == nil || len(record.Settings.missing()) > 0) {
		return nil
	}
	harness, settings, err := h.LoadConfig(configPath, extensions...)
	if err == nil && wanted.Check != nil {
		err = wanted.Check(harness)
	}
	if err != nil && wanted.ConfigFlag == "" && record != nil && record.Settings.ConfigPath != "" && record.Settings.ConfigPath != configPath {
		err = fmt.Errorf("%w. To use the running server's configuration, pass --config %s", err, record.Settings.ConfigPath)
	}
	if err != nil {
		return ConfigError{err}
	}
	record, err = h.ensure(ctx, configPath, extensions)
	if err != nil {
		return err
	}
	change := h.change(record, configPath, extensions)
	switch {
	case change == "":
		return nil
	case !record.Background:
		// A plain restart would not load a repository's extensions, or those that this command names.
		var flags string
		if len(extensions) > 0 {
			flags = " with --extension " + strings.Join(extensions, " --extension ")
		}
		return ConfigError{fmt.Errorf("%s differs from what `pi-harness serve` (process %d) started with: restart that server%s to apply it; its tasks will go on", change, record.PID, flags)}
	case !alone:
		return errNotAlone
	}
	if !settings.continues(record.Settings) {
		if err := h.requireIdle(ctx, change); err != nil {
			return err
		}
	}
	// A server that could not be started again must not be stopped.
	if err := h.checkSameDatabase(); err != nil {
		return err
	}
	wanted.Restarting(change)
	release, err := h.lockStarting(ctx)
	if err != nil {
		return err
	}
	defer release()
	if _, err := h.stop(ctx); err != nil {
		return err
	}
	_, err = h.start(ctx, configPath, extensions)
	return err
}

// asksNothingOf reports whether what the request leaves out stays as the last server had it.
func (w ConfigRequest) asksNothingOf(running *Record) bool {
	return w.Continues || running != nil && !running.Background
}

func (h Home) requestedConfig(wanted ConfigRequest, running *Record) (string, error) {
	if wanted.ConfigFlag == "" && wanted.asksNothingOf(running) {
		return h.LastConfig()
	}
	return h.ResolveConfig(wanted.ConfigFlag)
}

// requireIdle keeps one task's configuration from being swapped for another's while it works.
func (h Home) requireIdle(ctx context.Context, change string) error {
	client, err := h.Dial(false)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	page, err := client.Tasks.ListTasks(ctx, &harnessv1.ListTasksRequest{PageSize: 1, States: []harnessv1.TaskState{
		harnessv1.TaskState_TASK_STATE_QUEUED, harnessv1.TaskState_TASK_STATE_RUNNING, harnessv1.TaskState_TASK_STATE_WAITING,
	}})
	if err != nil || len(page.GetTasks()) == 0 {
		return err
	}
	return ConfigError{fmt.Errorf("%s differs from the local server's, and task %s is still at work under that: let it end, pause it, or run `pi-harness server stop` first to move it to the new configuration",
		change, page.GetTasks()[0].GetId())}
}
