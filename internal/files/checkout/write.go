package checkout

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// writeChanges makes all the changes in a working tree or none. Both versions of each file are first written under
// temporary names, so a full disk or a lost connection strikes before anything has changed, and undoing takes no space.
// Unlike a restore, it removes a folder only if it is empty: the user may keep ignored files there.
func writeChanges(ctx context.Context, dir string, store snapshot.Store, changes []snapshot.Change) (changed []string, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	w := treeWriter{root: root, files: map[string]bool{}}
	swaps := make([]swap, len(changes))
	var entries []*snapshot.Entry
	for i, change := range changes {
		swaps[i].path, w.files[change.Path] = change.Path, true
		entries, changed = append(entries, change.Old, change.New), append(changed, snapshot.QuotePath(change.Path))
	}
	err = snapshot.ReadAll(ctx, store, entries, func(i int, content []byte) (err error) {
		if s := &swaps[i/2]; entries[i] != nil && i%2 == 0 {
			s.old, err = w.stage(s.path, entries[i], content)
		} else if entries[i] != nil {
			s.new, err = w.stage(s.path, entries[i], content)
		}
		return err
	})
	if err == nil {
		err = w.swapAll(swaps)
	} else {
		err = fmt.Errorf("nothing was applied: %w", err)
	}
	for _, s := range swaps {
		_, _ = root.Remove(s.old), root.Remove(s.new) // those that were used are gone
	}
	for _, s := range swaps {
		if err == nil && s.new == "" {
			w.removeEmptyFolders(s.path)
		}
	}
	if err != nil {
		return nil, err
	}
	return changed, nil
}

// swap is one path with the temporary names of its two versions. A version that does not exist has no name.
type swap struct{ path, old, new string }

type treeWriter struct {
	root *os.Root
	// files holds the paths that are files before or after. Nothing is staged below one.
	files map[string]bool
}

// stage writes a file or a symlink near its place. A file keeps its permissions, apart from a changed executable bit.
func (w treeWriter) stage(name string, entry *snapshot.Entry, content []byte) (temporary string, err error) {
	folder := path.Dir(name)
	for above := folder; above != "."; above = path.Dir(above) {
		if _, err := w.root.Lstat(above); err != nil || w.files[above] {
			folder = path.Dir(above)
		}
	}
	temporary = path.Join(folder, ".pi-harness-"+rand.Text())
	info, statErr := w.root.Lstat(name)
	switch {
	case entry.Kind == snapshot.Symlink:
		err = w.root.Symlink(string(content), temporary)
	case statErr == nil && info.Mode().IsRegular():
		mode := info.Mode().Perm()
		if entry.Mode&0o100 == 0 {
			mode &^= 0o111
		} else if mode&0o100 == 0 {
			mode |= mode & 0o444 >> 2
		}
		err = w.root.WriteFile(temporary, content, 0o600)
		if err == nil {
			err = w.root.Chmod(temporary, mode)
		}
	default:
		err = w.root.WriteFile(temporary, content, fs.FileMode(entry.Mode&0o111|0o666))
	}
	if err != nil {
		err = fmt.Errorf("write %s: %w", name, errors.Unwrap(err))
	}
	return temporary, err
}

// swapAll puts the new versions in place, removals first, and puts the old ones back if one fails.
func (w treeWriter) swapAll(swaps []swap) error {
	var done []swap
	for _, removals := range []bool{true, false} {
		for _, s := range swaps {
			if removals != (s.new == "") {
				continue
			}
			if err := w.put(s.path, s.new); err != nil {
				return w.undo(done, fmt.Errorf("change %s: %w", s.path, err))
			}
			done = append(done, s)
		}
	}
	return nil
}

func (w treeWriter) undo(done []swap, cause error) error {
	var stuck error
	for _, s := range slices.Backward(done) {
		stuck = errors.Join(stuck, w.put(s.path, s.old))
	}
	if stuck != nil {
		return fmt.Errorf("only part of the result was applied: %w; undoing it failed: %w", cause, stuck)
	}
	return fmt.Errorf("nothing was applied: %w", cause)
}

// put moves a staged file to its place atomically, or with none removes what is there.
func (w treeWriter) put(name, staged string) error {
	if staged == "" {
		err := w.root.Remove(name)
		w.removeEmptyFolders(name)
		return err
	}
	if err := w.root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	return w.root.Rename(staged, name)
}

func (w treeWriter) removeEmptyFolders(name string) {
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		if info, err := w.root.Lstat(folder); err != nil || !info.IsDir() || w.root.Remove(folder) != nil {
			return
		}
	}
}
