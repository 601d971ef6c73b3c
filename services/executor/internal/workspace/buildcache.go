package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/piharness/pi-harness/internal/tools/sandbox"
)

// buildCache returns the mount of GOCACHE and its like. A repository has one that only checks of its starting tree
// write. Every other workspace starts from that and keeps its writes to itself: a check of an agent's work runs the
// agent's code, and so is trusted no more than the agent.
func (w *Workspace) buildCache(ctx context.Context) (_ sandbox.Mount, err error) {
	if w.installsResult {
		return w.scratch("cache", ""), nil
	}
	if w.isSetup() {
		downloads, err := w.m.disk.shared("downloads", w.spec.Tenant)
		return w.scratch("cache", downloads), err
	}
	environment := w.spec.Environment
	folder := w.m.disk.sharedPath(taskCache, w.spec.Tenant, w.spec.Task)
	if checkout := environment.GetLocal().GetPath(); checkout != "" {
		folder = w.m.disk.sharedPath("build", w.spec.Tenant, checkout)
	} else if w.installed != "" {
		// Tasks with the same dependencies share the first one's build of them.
		folder = w.m.disk.sharedPath("build", w.spec.Tenant, w.installed)
	}
	// The files are a level down, so that no command can change the time that marks the folder's last use.
	seed := filepath.Join(folder, "files")
	writes := w.spec.Verification && !w.spec.Untrusted && w.spec.Snapshot == environment.GetBaseSnapshot()
	if writes {
		if err := os.MkdirAll(seed, 0o700); err != nil {
			return sandbox.Mount{}, err
		}
	}
	_ = w.seed.Close()
	w.seed, err = hold(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return sandbox.Mount{}, err
	}
	own := w.scratch("cache", "")
	switch {
	case writes:
		return w.scratch("cache", seed), nil
	case w.seed == nil:
	case w.overlay:
		return sandbox.Mount{Source: seed, Target: own.Target, Upper: own.Source, Work: own.Source + "-work"}, nil
	case !exists(own.Source) && exists(seed):
		if err := copyTree(ctx, seed, own.Source, copyOptions{}); err != nil {
			w.m.options.Log.Warn("a workspace starts with an empty build cache", "error", err)
			return own, removeTree(own.Source)
		}
		w.given += diskUsed(own.Source)
	}
	return own, nil
}
