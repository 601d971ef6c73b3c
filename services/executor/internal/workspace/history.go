package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/piharness/pi-harness/internal/files/checkout"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
)

// waitingGit is first on PATH while a history is being copied, so that only commands that use git wait for it.
const waitingGit = `#!/bin/sh
history=${0%/bin/git}
until [ -e "$history/commits" ] || [ -e "$history/failure" ]; do sleep 0.02; done
[ -e "$history/commits" ] || cat "$history/failure" >&2
set -f
IFS=:
for folder in $PATH; do
	[ "$folder" != "$history/bin" ] && [ -f "$folder/git" ] && exec "$folder/git" "$@"
done
echo "git: command not found" >&2
exit 127
`

// history returns the part of the checkout's git history that the snapshot lacks. Its Dir is empty if there is none.
func (w *Workspace) history() (checkout.LentHistory, error) {
	lent := w.spec.Environment.GetLocal().GetHistory()
	if lent == nil {
		return checkout.LentHistory{}, nil
	}
	history, err := checkout.NewLentHistory(w.m.disk.sharedPath("history", w.spec.Tenant, w.checkout(), lent.GetShallow()), lent.GetCommits())
	if err != nil {
		return history, fmt.Errorf("%w: the history to lend: %w", snapshot.ErrInvalid, err)
	}
	return history, nil
}

// lendHistory returns the history's mount, and starts to fill it if no task has.
func (w *Workspace) lendHistory(env map[string]string) ([]sandbox.Mount, error) {
	history, err := w.history()
	if history.Dir == "" {
		return nil, err
	}
	mount := w.scratch("history", history.Dir)
	mount.ReadOnly = true
	if err := errors.Join(os.MkdirAll(filepath.Join(history.Dir, "objects"), 0o755), markUsed(filepath.Dir(history.Dir))); err != nil {
		return nil, err
	}
	if history.Ready() {
		return []sandbox.Mount{mount}, nil
	}
	if err := writeOnce(filepath.Join(history.Dir, "bin", "git"), waitingGit); err != nil {
		return nil, err
	}
	env["PATH"] = filepath.Join(mount.Target, "bin") + ":" + env["PATH"]
	failure := filepath.Join(history.Dir, "failure")
	_ = os.Remove(failure) // It is from an earlier try, if there is one.
	w.m.disk.work.Go(func() {
		if err := w.fillHistory(history); err != nil && w.m.life.Err() == nil {
			w.m.disk.log.Warn("a checkout's git history could not be lent", "checkout", w.checkout(), "error", err)
			_ = writeOnce(failure, fmt.Sprintf("warning: the sandbox has only the latest commits of this repository: %v\n", err))
		}
	})
	return []sandbox.Mount{mount}, nil
}

func (w *Workspace) fillHistory(history checkout.LentHistory) error {
	unlock, err := lockShared(w.m.life, filepath.Dir(history.Dir))
	if err != nil {
		return err
	}
	defer unlock()
	return history.Fill(w.m.life, w.checkout())
}

// writeOnce makes an executable file appear whole, and leaves one that is there already.
func writeOnce(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil || exists(path) {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new")
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	err = errors.Join(err, file.Chmod(0o755), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	return err
}

// linkHistory points the workspace's .git at the lent history. A workspace that has lost its .git needs no link.
func (w *Workspace) linkHistory() error {
	history, err := w.history()
	if history.Dir == "" {
		return err
	}
	if _, err := w.root.Lstat(checkout.AlternatesFile); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	file, err := openPlain(w.root, checkout.AlternatesFile, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, filepath.Join(w.scratch("history", history.Dir).Target, "objects"))
	return errors.Join(err, file.Close())
}
