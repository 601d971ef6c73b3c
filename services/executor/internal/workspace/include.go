package workspace

import (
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
)

// findIncluded returns the checkout's paths that --include and sandbox.include name, and has their secrets masked.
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
		w.maskValues(checkout, name)
	}
	return slices.Sorted(maps.Keys(found)), nil
}

func (w *Workspace) maskValues(checkout fs.FS, included string) {
	const maxEnvFile = 1 << 20
	_ = fs.WalkDir(checkout, included, func(name string, _ fs.DirEntry, _ error) error {
		if info, err := fs.Stat(checkout, name); err == nil && info.Mode().IsRegular() && info.Size() <= maxEnvFile && secret.ByName(name) && w.m.options.Mask != nil {
			text, _ := fs.ReadFile(checkout, name)
			w.m.options.Mask(secret.EnvValues(string(text))...)
		}
		return nil
	})
}
