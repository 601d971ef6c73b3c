package workspace

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/piharness/pi-harness/internal/files/secret"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
)

// IncludedSecrets returns the text of each file of credentials that the workspace is lent.
func (w *Workspace) IncludedSecrets() []string { return w.includedSecrets }

// IncludedSecrets returns what a workspace's method of that name would, and runs no setup.
func (m *Manager) IncludedSecrets(ctx context.Context, tenant string, environment *executorv1.Environment) ([]string, error) {
	local := environment.GetLocal()
	if local.GetPath() == "" || len(m.options.Sandbox.Include)+len(local.GetInclude()) == 0 {
		return nil, nil
	}
	w, err := m.newWorkspace(ctx, Spec{Tenant: tenant, Snapshot: environment.BaseSnapshot, Environment: environment})
	if err != nil {
		return nil, err
	}
	defer func() { _ = w.Close() }()
	_, err = w.findIncluded()
	return w.includedSecrets, err
}

// findIncluded returns the checkout's paths that --include and sandbox.include name, and notes their secrets.
// As in .gitignore, a pattern with no slash matches a name in any folder.
func (w *Workspace) findIncluded() ([]string, error) {
	patterns := slices.Concat(w.m.options.Sandbox.Include, w.spec.Environment.GetLocal().GetInclude())
	if len(patterns) == 0 {
		return nil, nil
	}
	w.base.adoptTimes(w.checkout())
	checkout, unknown := os.DirFS(w.checkout()), w.base.driftOf(w.checkout()).extra
	for _, name := range w.spec.Environment.GetLocal().GetLeftOut() {
		unknown = append(unknown, path.Clean(name))
	}
	found := map[string]bool{}
	for _, pattern := range patterns {
		pattern = strings.TrimSuffix(pattern, "/")
		if name := strings.TrimPrefix(pattern, "**/"); !strings.Contains(name, "/") {
			for _, candidate := range unknown {
				found[candidate] = found[candidate] || doublestar.MatchUnvalidated(name, path.Base(candidate))
			}
			continue
		}
		names, err := doublestar.Glob(checkout, path.Clean(strings.TrimPrefix(pattern, "/")), doublestar.WithNoFollow())
		if err != nil {
			return nil, fmt.Errorf("%w: the pattern %q for files to include: %w", snapshot.ErrInvalid, pattern, err)
		}
		for _, name := range names {
			found[name] = true
		}
	}
	maps.DeleteFunc(found, func(name string, matched bool) bool {
		return !matched || slices.Contains(strings.Split(name, "/"), ".git") || !onlyFoldersAbove(w.checkout(), name) || exists(w.base.dir+"/"+name)
	})
	for name := range found {
		w.readSecrets(checkout, name)
	}
	return slices.Sorted(maps.Keys(found)), nil
}

func (w *Workspace) readSecrets(checkout fs.FS, included string) {
	const maxEnvFile = 1 << 20
	_ = fs.WalkDir(checkout, included, func(name string, _ fs.DirEntry, _ error) error {
		if info, err := fs.Stat(checkout, name); err == nil && info.Mode().IsRegular() && info.Size() <= maxEnvFile && secret.ByName(name) {
			text, _ := fs.ReadFile(checkout, name)
			w.includedSecrets = append(w.includedSecrets, string(text))
		}
		return nil
	})
}
