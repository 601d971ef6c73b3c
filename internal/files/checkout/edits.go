package checkout

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// Edits stores how the working tree that dir is in differs from the snapshot since. It returns that snapshot with the
// differences in it, and their paths. As in an import, ignored files and untracked credentials stay out, and so does
// any path that skip is true of. cacheDir is as in ImportOptions.
func Edits(ctx context.Context, dir string, store snapshot.Store, since, cacheDir string, skip func(path string) bool) (id string, paths []string, err error) {
	store = snapshot.Frugal(store)
	repo, err := open(ctx, dir)
	if err != nil {
		return "", nil, err
	}
	cache, release, err := lockCache(ctx, cacheDir, repo.Dir)
	if err != nil {
		return "", nil, err
	}
	defer release()
	listed, err := list(ctx, repo)
	if err != nil {
		return "", nil, err
	}
	// A file that is unlisted keeps the text that it has in since.
	listed.files = slices.DeleteFunc(listed.files, func(path string) bool { return slices.Contains(listed.leaks, path) })
	now, err := withStatCache(filepath.Join(cache, "files"), func(opts snapshot.Options) (string, error) {
		return snapshot.CaptureListed(ctx, store, repo.Dir, listed.files, opts)
	})
	if err != nil {
		return "", nil, err
	}
	changes, err := snapshot.DiffContent(ctx, store, since, now)
	if err != nil {
		return "", nil, err
	}
	changes = slices.DeleteFunc(changes, func(change snapshot.Change) bool {
		return skip(change.Path) || change.New == nil && isOnlyUnlisted(repo.Dir, change.Path)
	})
	for _, change := range changes {
		paths = append(paths, snapshot.QuotePath(change.Path))
	}
	editor := snapshot.NewEditor(store, since)
	editor.Apply(changes)
	id, err = editor.Commit(ctx)
	return id, paths, err
}

// isOnlyUnlisted tells a file that git has come to ignore from one that was deleted.
func isOnlyUnlisted(dir, path string) bool {
	info, err := os.Lstat(filepath.Join(dir, path))
	return err == nil && !info.IsDir()
}
