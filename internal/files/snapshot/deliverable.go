package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/gitignore"
)

const (
	maxIgnoreFile = 1 << 20
	maxLeftBehind = 200
)

// Tools make these by themselves, so nobody misses them.
var (
	cacheFolders = []string{
		"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox",
		".ipynb_checkpoints", ".nyc_output", ".parcel-cache", ".turbo", ".gradle",
	}
	cacheFiles = []string{".DS_Store", ".coverage", ".eslintcache"}
	// These are left behind even where nobody has ignored them, and are reported.
	dependencyFolders = []string{"node_modules", ".venv"}
)

// Delivery is the part of a snapshot that can be delivered.
type Delivery struct {
	Snapshot string
	// LeftBehind names up to 200 new files that git ignores. A folder is named once, with a final slash.
	LeftBehind []string
}

// Deliverable reduces the snapshot id to what a commit on top of base would hold. Where it differs from base, it
// leaves out new files that git ignores, caches and empty folders, and keeps only git's modes. Every .git is base's.
// What is in base is tracked, even if ignored. It reads only the folders that differ, and a deliverable is its own.
func Deliverable(ctx context.Context, store Store, base, id string) (Delivery, error) {
	baseRoot, err := rootOf(base)
	if err != nil {
		return Delivery{}, err
	}
	root, err := rootOf(id)
	if err != nil || base == id {
		return Delivery{Snapshot: id}, err
	}
	r := reducer{writer: &writer{store: cached(store)}}
	excludes, err := ReadFile(ctx, r.writer.store, base, ".git/info/exclude", maxIgnoreFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Delivery{}, err
	}
	entries, err := r.folder(ctx, "", baseRoot, root, new(gitignore.Rules).With("", excludes), false)
	if err != nil {
		return Delivery{}, fmt.Errorf("work out what to deliver: %w", err)
	}
	reduced, err := r.writer.finish(ctx, entries)
	return Delivery{Snapshot: reduced, LeftBehind: r.leftBehind}, err
}

type reducer struct {
	writer     *writer
	leftBehind []string
	visited    int
}

func (r *reducer) folder(ctx context.Context, path string, base, folder *Entry, rules *gitignore.Rules, ignored bool) ([]*Entry, error) {
	lists, err := r.writer.store.list(ctx, base, folder)
	if err != nil {
		return nil, err
	}
	r.visited += len(lists[1])
	if r.visited > MaxEntries {
		return nil, errTooManyEntries
	}
	if strings.Count(path, "/") >= MaxDepth {
		return nil, errTooDeep
	}
	if file := find(lists[1], ".gitignore"); file.GetKind() == File && file.Size <= maxIgnoreFile {
		if err := ReadAll(ctx, r.writer.store, []*Entry{file}, func(_ int, text []byte) error {
			rules = rules.With(path, text)
			return nil
		}); err != nil {
			return nil, err
		}
	}
	var kept []*Entry
	for before, after := range pairs(lists[0], lists[1]) {
		entry := before
		if name := nameOf(before, after); !sameToGit(before, after) && !isGitFolder(name) {
			entry, err = r.entry(ctx, join(path, name), before, after, rules, ignored)
			if err != nil {
				return nil, err
			}
		}
		if entry != nil {
			kept = append(kept, entry)
		}
	}
	return kept, nil
}

func (r *reducer) entry(ctx context.Context, path string, before, after *Entry, rules *gitignore.Rules, ignored bool) (*Entry, error) {
	if after == nil {
		return nil, nil
	}
	name := string(after.Name)
	ignored = ignored || rules.Ignores(path, isFolder(after))
	if tracked := before != nil && isFolder(before) == isFolder(after); !tracked {
		switch {
		case isCache(after) || isFolder(after) && len(after.Blobs) == 0:
			return nil, nil
		case isFolder(after) && (ignored || slices.Contains(dependencyFolders, name)):
			r.leave(path + "/")
			return nil, nil
		case ignored || after.Kind == Symlink && strings.EqualFold(name, ".gitmodules"): // Git refuses such a link.
			r.leave(path)
			return nil, nil
		}
	}
	if !isFolder(after) {
		return copyEntry(after, name, gitPermissions(after.Kind, after.Mode)), nil
	}
	entries, err := r.folder(ctx, path, before, after, rules, ignored)
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 {
		if isFolder(before) && len(before.Blobs) == 0 {
			return before, nil
		}
		return nil, nil
	}
	mode := gitPermissions(Folder, after.Mode)
	if isFolder(before) {
		mode = before.Mode
	}
	return r.writer.folder(ctx, name, mode, entries)
}

func isCache(e *Entry) bool {
	name := string(e.Name)
	if isFolder(e) {
		return slices.Contains(cacheFolders, name)
	}
	return slices.Contains(cacheFiles, name) || strings.HasSuffix(name, ".pyc")
}

func (r *reducer) leave(path string) {
	if len(r.leftBehind) < maxLeftBehind {
		r.leftBehind = append(r.leftBehind, path)
	}
}
