package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
)

var (
	errTooManyEntries = fmt.Errorf("the workspace is %w: it has more than %d files and folders", ErrTooLarge, MaxEntries)
	errTooDeep        = fmt.Errorf("the workspace is %w: its folders nest more than %d deep", ErrTooLarge, MaxDepth)
)

func errTooManyBytes(limit int64) error {
	return fmt.Errorf("the workspace is %w: its files have more than %d bytes", ErrTooLarge, limit)
}

// Change is a path that differs between two snapshots. Old is nil if it was added, and New if it was removed.
type Change struct {
	Path     string
	Old, New *Entry
}

// Paths returns the path of each change.
func Paths(changes []Change) []string {
	paths := make([]string, len(changes))
	for i, change := range changes {
		paths[i] = change.Path
	}
	return paths
}

// Diff returns the files and symlinks that differ, sorted by path. It reads only the folders that differ.
// From the empty snapshot, it lists them all.
func Diff(ctx context.Context, store Store, from, to string) ([]Change, error) {
	return cached(store).diffFiles(ctx, from, to, nil)
}

// DiffContent is Diff as git sees it: nothing under a .git counts, and of a mode only the executable bit does.
func DiffContent(ctx context.Context, store Store, from, to string) ([]Change, error) {
	changes, err := cached(store).diffFiles(ctx, from, to, func(path string) bool {
		return isGitFolder(path[strings.LastIndexByte(path, '/')+1:])
	})
	if err != nil {
		return nil, err
	}
	changes = slices.DeleteFunc(changes, func(c Change) bool { return sameToGit(c.Old, c.New) })
	var size int64
	for _, change := range changes {
		size += max(change.Old.GetSize(), change.New.GetSize())
		if size > DefaultMaxBytes {
			return nil, errTooManyBytes(DefaultMaxBytes)
		}
	}
	return changes, nil
}

func sameToGit(a, b *Entry) bool {
	return sameContent(a, b) && (a.GetKind() != File || (a.Mode^b.Mode)&0o100 == 0)
}

// isGitFolder reports whether some file system takes name for .git, in which case git refuses to track it.
func isGitFolder(name string) bool {
	for part := range strings.SplitSeq(name, `\`) {
		part, _, _ = strings.Cut(part, ":")
		part = strings.TrimRight(strings.Map(dropInvisible, part), ". ")
		if strings.EqualFold(part, ".git") || strings.EqualFold(part, "git~1") {
			return true
		}
	}
	return false
}

// dropInvisible drops the characters that HFS+ ignores in names.
func dropInvisible(r rune) rune {
	if r >= 0x200c && r <= 0x200f || r >= 0x202a && r <= 0x202e || r >= 0x206a && r <= 0x206f || r == 0xfeff {
		return -1
	}
	return r
}

func (s *cachedStore) diffFiles(ctx context.Context, from, to string, skip func(path string) bool) ([]Change, error) {
	all, err := s.diff(ctx, from, to, skip)
	if err != nil {
		return nil, err
	}
	var changes []Change
	for _, change := range all {
		if isFolder(change.Old) {
			change.Old = nil
		}
		if isFolder(change.New) {
			change.New = nil
		}
		if change.Old != nil || change.New != nil {
			changes = append(changes, change)
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	return changes, nil
}

// diff returns everything that differs, folders too, each after its parent. It goes level by level, so that the
// number of requests grows with the depth and not with the number of folders.
func (s *cachedStore) diff(ctx context.Context, from, to string, skip func(path string) bool) ([]Change, error) {
	oldRoot, err := rootOf(from)
	if err != nil {
		return nil, err
	}
	newRoot, err := rootOf(to)
	if err != nil || from == to {
		return nil, err
	}
	var (
		changes            []Change
		visited, pathBytes int
	)
	level := []Change{{Old: oldRoot, New: newRoot}}
	for depth := 0; len(level) > 0; depth++ {
		if depth > MaxDepth {
			return nil, errTooDeep
		}
		folders := make([]*Entry, 0, 2*len(level))
		for _, pair := range level {
			folders = append(folders, pair.Old, pair.New)
		}
		lists, err := s.list(ctx, folders...)
		if err != nil {
			return nil, err
		}
		var next []Change
		for i, parent := range level {
			visited += max(len(lists[2*i]), len(lists[2*i+1]))
			if visited > MaxEntries || pathBytes > maxPathBytes {
				return nil, errTooManyEntries
			}
			for before, after := range pairs(lists[2*i], lists[2*i+1]) {
				if before.GetMode() == after.GetMode() && sameContent(before, after) {
					continue
				}
				change := Change{Path: join(parent.Path, nameOf(before, after)), Old: before, New: after}
				if skip != nil && skip(change.Path) {
					continue
				}
				changes, pathBytes = append(changes, change), pathBytes+len(change.Path)
				if (isFolder(before) || isFolder(after)) && !sameContent(before, after) {
					next = append(next, change)
				}
			}
		}
		level = next
	}
	return changes, nil
}

// pairs matches two sorted lists by name, with nil for the side that lacks one.
func pairs(a, b []*Entry) iter.Seq2[*Entry, *Entry] {
	return func(yield func(*Entry, *Entry) bool) {
		for len(a) > 0 || len(b) > 0 {
			var left, right *Entry
			switch {
			case len(b) == 0 || len(a) > 0 && byName(a[0], b[0]) < 0:
				left, a = a[0], a[1:]
			case len(a) == 0 || byName(a[0], b[0]) > 0:
				right, b = b[0], b[1:]
			default:
				left, right, a, b = a[0], b[0], a[1:], b[1:]
			}
			if !yield(left, right) {
				return
			}
		}
	}
}

func nameOf(a, b *Entry) string { return string(cmp.Or(a, b).Name) }
