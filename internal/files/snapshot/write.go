package snapshot

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// blindUpload is the size below which sending blobs is cheaper than first asking whether the store has them.
const blindUpload = 64 << 10

// writer gathers new blobs and uploads them in batches. It is safe for concurrent use.
type writer struct {
	store *cachedStore

	mu      sync.Mutex
	pending map[digest]*harnessv1.Blob
	size    int
}

func (w *writer) add(ctx context.Context, data []byte) ([]byte, error) {
	blob := newBlob(data)
	w.mu.Lock()
	if w.pending == nil {
		w.pending = map[digest]*harnessv1.Blob{}
	}
	w.pending[digest(blob.Hash)] = blob
	w.size += len(data)
	full := w.size >= batchBytes || len(w.pending) >= 8*batchBlobs
	w.mu.Unlock()
	if full {
		return blob.Hash, w.flush(ctx)
	}
	return blob.Hash, nil
}

func (w *writer) flush(ctx context.Context) error {
	w.mu.Lock()
	pending, size := w.pending, w.size
	w.pending, w.size = nil, 0
	w.mu.Unlock()

	hashes := make([][]byte, 0, len(pending))
	for _, blob := range pending {
		hashes = append(hashes, blob.Hash)
	}
	if w.store.askFirst || size > blindUpload {
		var err error
		hashes, err = w.store.FindMissing(ctx, hashes)
		if err != nil {
			return fmt.Errorf("store a snapshot: %w", err)
		}
	}
	blobs := make([]*harnessv1.Blob, 0, len(hashes))
	for _, hash := range hashes {
		if blob := pending[w.store.key(hash).hash]; blob != nil {
			blobs = append(blobs, blob)
		}
	}
	if err := w.store.Put(ctx, blobs); err != nil {
		return fmt.Errorf("store a snapshot: %w", err)
	}
	return nil
}

// file stores content, which must not be modified afterwards.
func (w *writer) file(ctx context.Context, name string, mode uint32, content []byte) (*Entry, error) {
	entry := &Entry{Name: []byte(name), Kind: File, Mode: mode, Size: int64(len(content))}
	for chunk := range slices.Chunk(content, chunkSize) {
		hash, err := w.add(ctx, chunk)
		if err != nil {
			return nil, err
		}
		entry.Blobs = append(entry.Blobs, hash)
	}
	return entry, nil
}

// folder stores sorted entries. A long list is cut into trees that each fit in a blob.
func (w *writer) folder(ctx context.Context, name string, mode uint32, entries []*Entry) (*Entry, error) {
	folder := &Entry{Name: []byte(name), Kind: Folder, Mode: mode}
	for len(entries) > 0 {
		count := len(entries)
		if size := proto.Size(&harnessv1.Tree{Entries: entries}); size > chunkSize {
			count = fitting(entries)
		}
		hash, err := w.tree(ctx, entries[:count:count])
		if err != nil {
			return nil, err
		}
		folder.Blobs, entries = append(folder.Blobs, hash), entries[count:]
	}
	return folder, nil
}

func fitting(entries []*Entry) int {
	const framing = 4
	size := 0
	for i, entry := range entries {
		size += proto.Size(entry) + framing
		if size > chunkSize {
			return max(i, 1)
		}
	}
	return len(entries)
}

func (w *writer) tree(ctx context.Context, entries []*Entry) ([]byte, error) {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(&harnessv1.Tree{Entries: entries})
	if err != nil {
		return nil, err
	}
	if len(data) > maxRootSize {
		return nil, fmt.Errorf("the workspace is %w: move some of the %d entries of its top folder into subfolders", ErrTooLarge, len(entries))
	}
	hash, err := w.add(ctx, data)
	if err == nil {
		w.store.keepTree(hash, entries, len(data))
	}
	return hash, err
}

// finish stores the root's entries, and returns the snapshot's id once all of it is durable.
func (w *writer) finish(ctx context.Context, entries []*Entry) (string, error) {
	if len(entries) == 0 {
		return "", nil
	}
	hash, err := w.tree(ctx, entries)
	if err != nil {
		return "", err
	}
	if err := w.flush(ctx); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash), nil
}
