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
	"strings"

	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// ConflictError names the files that both the user and the agents changed in ways that do not merge.
type ConflictError struct {
	Paths []string
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("nothing was applied, because your own edits to %s conflict with the result: undo them, or merge the task's branch",
		strings.Join(e.Paths, ", "))
}

// Apply merges what changed from base to result into the working tree that dir is in, keeping the user's own edits,
// and returns the paths that it wrote or removed. On a conflict it writes nothing. Repeating it changes nothing.
func Apply(ctx context.Context, dir string, store snapshot.Store, base, result string) ([]string, error) {
	repo, err := open(ctx, dir)
	if err != nil {
		return nil, err
	}
	store = snapshot.Staged(store) // The user's edits are not uploaded.
	changes, err := snapshot.DiffContent(ctx, store, base, result)
	if err != nil {
		return nil, err
	}
	paths := make([]string, len(changes))
	for i, change := range changes {
		paths[i] = change.Path
	}
	current, err := snapshot.CapturePaths(ctx, store, repo.Dir, base, paths, snapshot.Options{Foreign: true})
	if err != nil {
		return nil, err
	}
	merged, conflicts, err := snapshot.Merge(ctx, store, base, current, result)
	if err != nil {
		return nil, err
	}
	if len(conflicts) > 0 {
		// Where a file meets a folder, the merge gives it a name that the user's tree does not have.
		for i, name := range conflicts {
			conflicts[i] = strings.TrimSuffix(strings.TrimSuffix(name, "~theirs"), "~ours")
		}
		return nil, &ConflictError{Paths: slices.Compact(conflicts)}
	}
	if changes, err = snapshot.DiffContent(ctx, store, current, merged); err != nil {
		return nil, err
	}
	return writeChanges(ctx, repo.Dir, store, changes)
}

// writeChanges, unlike a restore, removes a folder only if it is empty: the user may keep ignored files there.
func writeChanges(ctx context.Context, dir string, store snapshot.Store, changes []snapshot.Change) (changed []string, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	entries := make([]*snapshot.Entry, len(changes))
	for i, change := range changes {
		entries[i], changed = change.New, append(changed, snapshot.QuotePath(change.Path))
	}
	// Everything is fetched before anything is written, so that a lost connection leaves the working tree alone.
	contents := make([][]byte, len(changes))
	if err := snapshot.ReadAll(ctx, store, entries, func(i int, content []byte) error {
		contents[i] = content
		return nil
	}); err != nil {
		return nil, err
	}
	for _, change := range changes {
		if change.New != nil {
			continue
		}
		if err := root.Remove(change.Path); err != nil {
			return nil, err
		}
		for folder := path.Dir(change.Path); folder != "." && root.Remove(folder) == nil; {
			folder = path.Dir(folder)
		}
	}
	for i, change := range changes {
		if change.New != nil {
			if err := replace(root, change, contents[i]); err != nil {
				return nil, err
			}
		}
	}
	return changed, nil
}

// replace writes one file or symlink atomically. A file keeps its permissions, apart from a changed executable bit.
func replace(root *os.Root, change snapshot.Change, content []byte) error {
	if err := root.MkdirAll(path.Dir(change.Path), 0o777); err != nil {
		return err
	}
	temporary := path.Join(path.Dir(change.Path), ".pi-harness-"+rand.Text())
	executable := change.New.Mode&0o100 != 0
	var err error
	if change.New.Kind == snapshot.Symlink {
		err = root.Symlink(string(content), temporary)
	} else if info, statErr := root.Lstat(change.Path); statErr == nil && info.Mode().IsRegular() {
		mode := info.Mode().Perm()
		if !executable {
			mode &^= 0o111
		} else if mode&0o100 == 0 {
			mode |= mode & 0o444 >> 2
		}
		err = errors.Join(root.WriteFile(temporary, content, 0o600), root.Chmod(temporary, mode))
	} else {
		err = root.WriteFile(temporary, content, fs.FileMode(change.New.Mode&0o111|0o666))
	}
	if err == nil {
		err = root.Rename(temporary, change.Path)
	}
	if err != nil {
		_ = root.Remove(temporary)
	}
	return err
}
