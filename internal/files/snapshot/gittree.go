package snapshot

import (
	"cmp"
	"context"
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"slices"
)

type gitID [sha1.Size]byte

var emptyGitTree = gitID(newGitHash("tree", 0).Sum(nil))

func newGitHash(kind string, size int64) hash.Hash {
	h := sha1.New()
	_, _ = fmt.Fprintf(h, "%s %d\x00", kind, size)
	return h
}

func contentSize(e *Entry) int64 {
	if e.Kind == Symlink {
		return int64(len(e.Target))
	}
	return e.Size
}

func gitMode(e *Entry) string {
	switch {
	case e.Kind == Folder:
		return "40000"
	case e.Kind == Symlink:
		return "120000"
	case e.Mode&0o100 != 0:
		return "100755"
	}
	return "100644"
}

// GitTree returns the SHA-1 id of the git tree that has exactly the snapshot's bytes, less any .git and empty folders.
// With a Cache in front of store, only files and folders that it has not met before are read.
func GitTree(ctx context.Context, store Store, id string) (string, error) {
	root, err := rootOf(id)
	if err != nil {
		return "", err
	}
	h := gitHasher{store: cached(store), ids: map[memoKey]gitID{}}
	if err := h.hashAll(ctx, []*Entry{root}, 0); err != nil {
		return "", fmt.Errorf("work out the git tree: %w", err)
	}
	tree := h.ids[h.key(root)]
	return hex.EncodeToString(tree[:]), nil
}

type gitHasher struct {
	store   *cachedStore
	ids     map[memoKey]gitID
	entries int
	bytes   int64
}

// key names an entry's content, whatever its name and mode.
func (h *gitHasher) key(e *Entry) memoKey {
	data := binary.AppendVarint([]byte{byte(e.Kind), byte(min(len(e.Target), 1))}, contentSize(e))
	if e.Kind == Symlink {
		data = append(data, e.Target...)
	}
	for _, blob := range e.Blobs {
		data = append(data, blob...)
	}
	return h.store.key(newBlob(data).Hash)
}

func (h *gitHasher) record(e *Entry, sum hash.Hash) {
	key, id := h.key(e), gitID(sum.Sum(nil))
	h.ids[key] = id
	h.store.gitIDs.put(key, id, 0)
}

// hashAll finds the ids of the entries of one level, so that requests to the store are few.
func (h *gitHasher) hashAll(ctx context.Context, level []*Entry, depth int) error {
	var files, folders []*Entry
	queued := map[memoKey]bool{}
	for _, entry := range level {
		key := h.key(entry)
		if id, ok := h.store.gitIDs.get(key); ok {
			h.ids[key] = id
		} else if queued[key] {
			continue
		} else if isFolder(entry) {
			queued[key], folders = true, append(folders, entry)
		} else {
			queued[key], files, h.bytes = true, append(files, entry), h.bytes+contentSize(entry)
		}
		if h.bytes > DefaultMaxBytes {
			return errTooManyBytes(DefaultMaxBytes)
		}
	}
	var sum hash.Hash
	if err := Stream(ctx, h.store, files, func(p Piece) error {
		if p.First {
			sum = newGitHash("blob", contentSize(files[p.Index]))
		}
		sum.Write(p.Data)
		if p.Last {
			h.record(files[p.Index], sum)
		}
		return nil
	}); err != nil || len(folders) == 0 {
		return err
	}
	if depth > MaxDepth {
		return errTooDeep
	}
	lists, err := h.store.list(ctx, folders...)
	if err != nil {
		return err
	}
	for i, entries := range lists {
		h.entries += len(entries)
		if h.entries > MaxEntries {
			return errTooManyEntries
		}
		lists[i] = slices.DeleteFunc(slices.Clone(entries), func(e *Entry) bool { return isGitFolder(string(e.Name)) })
	}
	if err := h.hashAll(ctx, slices.Concat(lists...), depth+1); err != nil {
		return err
	}
	for i, folder := range folders {
		h.hashTree(folder, lists[i])
	}
	return nil
}

func (h *gitHasher) hashTree(folder *Entry, entries []*Entry) {
	sortName := func(e *Entry) string {
		if isFolder(e) {
			return string(e.Name) + "/"
		}
		return string(e.Name)
	}
	slices.SortFunc(entries, func(a, b *Entry) int { return cmp.Compare(sortName(a), sortName(b)) })
	var body []byte
	for _, entry := range entries {
		if id := h.ids[h.key(entry)]; id != emptyGitTree {
			body = append(fmt.Appendf(body, "%s %s\x00", gitMode(entry), entry.Name), id[:]...)
		}
	}
	sum := newGitHash("tree", int64(len(body)))
	sum.Write(body)
	h.record(folder, sum)
}
