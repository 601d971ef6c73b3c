package eval

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// Files are given as the path of a folder, or as a map from paths to their text.
type Files struct {
	Dir    string
	Inline map[string]string
}

// Form implements yamlfile.Either.
func (f *Files) Form(single bool) any {
	if single {
		return &f.Dir
	}
	return &f.Inline
}

func (f Files) empty() bool { return f.Dir == "" && len(f.Inline) == 0 }

func (f Files) check() error {
	for path := range f.Inline {
		if !fs.ValidPath(path) || path == "." {
			return fmt.Errorf("%q is not a path inside the workspace; write it like src/main.py", path)
		}
	}
	if info, err := os.Stat(f.Dir); f.Dir != "" && (err != nil || !info.IsDir()) {
		return fmt.Errorf("%s is not a folder; name one, or give a map from paths to their text", f.Dir)
	}
	return nil
}

// over returns the snapshot base with the files put in. Of a folder it takes what git would.
func (f Files) over(ctx context.Context, store snapshot.Store, base string) (string, error) {
	if f.Dir != "" {
		// Ignored files are not to reach the server, even as blobs.
		staged := snapshot.Staged(store)
		all, err := snapshot.Capture(ctx, staged, f.Dir, snapshot.Options{Foreign: true, Exclude: []string{".git"}, MaxBytes: maxFile})
		if err != nil {
			return "", err
		}
		kept, err := snapshot.Deliverable(ctx, staged, "", all)
		if err != nil {
			return "", err
		}
		files, err := snapshot.DiffContent(ctx, staged, "", kept.Snapshot)
		if err != nil {
			return "", err
		}
		listed, err := snapshot.CaptureListed(ctx, store, f.Dir, snapshot.Paths(files), snapshot.Options{Foreign: true})
		if err != nil {
			return "", err
		}
		return carry(ctx, store, base, "", listed)
	}
	editor := snapshot.NewEditor(store, base)
	for _, path := range slices.Sorted(maps.Keys(f.Inline)) {
		mode := fs.FileMode(0o644)
		if strings.HasPrefix(f.Inline[path], "#!") {
			mode = 0o755
		}
		editor.SetFile(path, mode, []byte(f.Inline[path]))
	}
	return editor.Commit(ctx)
}

// carry returns base with the changes that lead from one snapshot to another.
func carry(ctx context.Context, store snapshot.Store, base, from, to string) (string, error) {
	changes, err := snapshot.DiffContent(ctx, store, from, to)
	if err != nil {
		return "", err
	}
	editor := snapshot.NewEditor(store, base)
	editor.Apply(changes)
	return editor.Commit(ctx)
}
