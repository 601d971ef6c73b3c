package snapshot

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
)

// Bounds on what one request to a store holds in memory.
const (
	batchBytes = 8 << 20
	batchBlobs = 2048
	batchTrees = 256
)

// list returns the entries of each folder, in few requests. What is not a folder has none.
func (s *cachedStore) list(ctx context.Context, folders ...*Entry) ([][]*Entry, error) {
	trees := map[digest][]*Entry{}
	var wanted [][]byte
	for _, folder := range folders {
		if !isFolder(folder) {
			continue
		}
		for _, hash := range folder.Blobs {
			entries, ok := s.trees.get(s.key(hash))
			if _, seen := trees[digest(hash)]; !ok && !seen {
				wanted = append(wanted, hash)
			}
			if ok || trees[digest(hash)] == nil {
				trees[digest(hash)] = entries
			}
		}
	}
	for batch := range slices.Chunk(wanted, batchTrees) {
		blobs, err := s.Get(ctx, batch)
		if err != nil {
			return nil, err
		}
		for _, blob := range blobs {
			entries, err := decodeTree(blob.Data)
			if err != nil {
				return nil, err
			}
			trees[digest(blob.Hash)] = entries
			s.keepTree(blob.Hash, entries, len(blob.Data))
		}
	}
	lists, joined := make([][]*Entry, len(folders)), 0
	for i, folder := range folders {
		switch {
		case !isFolder(folder):
		case len(folder.Blobs) == 1:
			lists[i] = trees[digest(folder.Blobs[0])]
		default:
			for _, hash := range folder.Blobs {
				lists[i] = append(lists[i], trees[digest(hash)]...)
			}
			joined += len(lists[i])
			if joined > 2*MaxEntries {
				return nil, errTooManyEntries
			}
			if err := checkOrder(lists[i]); err != nil {
				return nil, err
			}
		}
	}
	return lists, ctx.Err()
}

func (s *cachedStore) entries(ctx context.Context, folder *Entry) ([]*Entry, error) {
	lists, err := s.list(ctx, folder)
	if err != nil {
		return nil, err
	}
	return lists[0], nil
}

// Lookup returns the entry at path, or nil if there is none. It follows no symlink. The empty path is the root.
func Lookup(ctx context.Context, store Store, id, path string) (*Entry, error) {
	entry, err := rootOf(id)
	if err != nil || path == "" {
		return entry, err
	}
	names, err := splitPath(path)
	if err != nil {
		return nil, err
	}
	s := cached(store)
	for _, name := range names {
		entries, err := s.entries(ctx, entry)
		if err != nil {
			return nil, err
		}
		entry = find(entries, name)
	}
	return entry, nil
}

// ReadDir returns the entries of the folder at path, sorted by name, or an error that is fs.ErrNotExist.
func ReadDir(ctx context.Context, store Store, id, path string) ([]*Entry, error) {
	folder, err := Lookup(ctx, store, id, path)
	if err != nil {
		return nil, err
	}
	if !isFolder(folder) {
		return nil, &fs.PathError{Op: "list", Path: path, Err: fs.ErrNotExist}
	}
	return cached(store).entries(ctx, folder)
}

// ReadFile returns the content of the regular file at path. It follows no symlink. The error is fs.ErrNotExist if
// there is no such file, and ErrTooLarge if it has more than limit bytes.
func ReadFile(ctx context.Context, store Store, id, path string, limit int64) ([]byte, error) {
	file, err := Lookup(ctx, store, id, path)
	switch {
	case err != nil:
		return nil, err
	case file.GetKind() != File:
		return nil, &fs.PathError{Op: "read", Path: path, Err: fs.ErrNotExist}
	case file.Size > limit:
		return nil, fmt.Errorf("%s is %w: it has %d bytes, and the limit is %d", QuotePath(path), ErrTooLarge, file.Size, limit)
	}
	var content []byte
	err = ReadAll(ctx, store, []*Entry{file}, func(_ int, data []byte) error {
		content = data
		return nil
	})
	return content, err
}

// ReadAll calls visit with each entry's whole content, in order, fetching many at once. Callers bound the sizes.
func ReadAll(ctx context.Context, store Store, entries []*Entry, visit func(i int, data []byte) error) error {
	var content []byte
	return Stream(ctx, store, entries, func(p Piece) error {
		content = append(content, p.Data...)
		if !p.Last {
			return nil
		}
		whole := content
		content = nil
		return visit(p.Index, whole)
	})
}
