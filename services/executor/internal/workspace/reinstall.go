package workspace

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/pathname"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	"github.com/piharness/pi-harness/services/executor/internal/install"
	"github.com/piharness/pi-harness/services/executor/internal/snapshotfs"
)

// reinstall replaces the layers of each project whose dependencies differ from the starting tree's with an install from
// its manifests. So checks see what was delivered and nothing else that an agent installed, and a session that moves to
// another executor keeps its packages.
func (w *Workspace) reinstall(ctx context.Context) error {
	plan, virtualenvs, err := w.planReinstall(ctx)
	if err != nil || plan.Script == "" {
		return err
	}
	// An install can run any file of the tree, so no other tree may use what it made.
	dir, err := w.m.disk.shared(taskCache, "install", w.spec.Tenant, w.spec.Task, w.snapshot, string(w.m.tier))
	if err == nil {
		w.reinstalled, err = hold(dir)
	}
	if err != nil {
		return err
	}
	virtualenvs = slices.DeleteFunc(virtualenvs, func(l *layer) bool { return !plan.Installs(l.name) })
	record, err := w.installOnce(ctx, dir, installation{script: plan.Script, snapshot: w.snapshot, plan: &plan, forResult: true, layers: virtualenvs})
	if failed, ok := errors.AsType[*SetupError](err); ok {
		if w.spec.Verification {
			w.installFailure = failed
		}
		return nil // A session goes on with the starting tree's layers, and can mend the manifest.
	} else if err != nil {
		return err
	}
	made := record.layers(dir)
	replaced := func(name string) bool {
		return plan.Installs(name) || slices.ContainsFunc(made, func(l *layer) bool { return pathname.Within(name, l.name) })
	}
	w.products = slices.DeleteFunc(w.products, func(p *product) bool { return replaced(p.Path) })
	w.layers = append(slices.DeleteFunc(w.layers, func(l *layer) bool { return replaced(l.name) }), made...)
	return nil
}

func (w *Workspace) planReinstall(ctx context.Context) (plan install.Plan, virtualenvs []*layer, err error) {
	if w.snapshot == w.startingTree() || !w.m.installsPackages() {
		return plan, nil, nil
	}
	changes, err := snapshot.Diff(ctx, w.store, w.startingTree(), w.snapshot)
	if err != nil {
		return plan, nil, err
	}
	var changed, names []string
	for _, change := range changes {
		if !w.spec.Verification && !strings.HasPrefix(change.Path, ".git/") && install.IsInstalled(path.Dir(change.Path)) {
			return plan, nil, nil // The session's own snapshot holds its packages.
		}
		changed = append(changed, change.Path)
	}
	for _, l := range w.layers {
		if exists(filepath.Join(l.source, "pyvenv.cfg")) {
			virtualenvs, names = append(virtualenvs, new(*l)), append(names, l.name)
		}
	}
	before, after := snapshotfs.New(ctx, w.store, w.startingTree()), snapshotfs.New(ctx, w.store, w.snapshot)
	plan = install.ForChange(before, after, changed, names)
	return plan, virtualenvs, errors.Join(before.Err(), after.Err())
}

// failedInstall is the result of every command in a check's copy whose dependencies could not be installed.
func (w *Workspace) failedInstall(cmd Command) sandbox.Result {
	if cmd.Output != nil {
		_, _ = fmt.Fprintln(cmd.Output, w.installFailure.Output) // The exit code carries the verdict.
	}
	note := "The check did not run: the result changes its dependencies, and a clean install from its manifests and lock files failed. "
	return sandbox.Result{ExitCode: 1, Note: strings.TrimSpace(note + w.installFailure.Result.Note)}
}
