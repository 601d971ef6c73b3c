package snapshot

import (
	"context"
	"fmt"
	"sync"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// MemoryStore is a Store for snapshots that need not outlive the process. Its zero value is empty.
type MemoryStore struct {
	blobs sync.Map
}

// FindMissing implements Store.
func (s *MemoryStore) FindMissing(_ context.Context, hashes [][]byte) ([][]byte, error) {
	var missing [][]byte
	for _, hash := range hashes {
		if _, ok := s.blobs.Load(string(hash)); !ok {
			missing = append(missing, hash)
		}
	}
	return missing, nil
}

// Put implements Store.
func (s *MemoryStore) Put(_ context.Context, blobs []*harnessv1.Blob) error {
	for _, blob := range blobs {
		s.blobs.Store(string(blob.Hash), blob)
	}
	return nil
}

// Get implements Store.
func (s *MemoryStore) Get(_ context.Context, hashes [][]byte) ([]*harnessv1.Blob, error) {
	blobs := make([]*harnessv1.Blob, len(hashes))
	for i, hash := range hashes {
		blob, ok := s.blobs.Load(string(hash))
		if !ok {
			return nil, fmt.Errorf("no blob %x", hash)
		}
		blobs[i] = blob.(*harnessv1.Blob)
	}
	return blobs, nil
}

// Staged returns a store that reads through to store and keeps what is written in memory.
func Staged(store Store) Store { return Cached(&stagedStore{under: store}) }

type stagedStore struct {
	MemoryStore
	under Store
}

func (s *stagedStore) Get(ctx context.Context, hashes [][]byte) ([]*harnessv1.Blob, error) {
	missing, _ := s.FindMissing(ctx, hashes)
	if len(missing) > 0 {
		fetched, err := s.under.Get(ctx, missing)
		if err != nil {
			return nil, err
		}
		_ = s.Put(ctx, fetched)
	}
	return s.MemoryStore.Get(ctx, hashes)
}
