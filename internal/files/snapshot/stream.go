package snapshot

import (
	"context"
	"fmt"
	"slices"
	"sync"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// readAhead is how many batches are fetched while an earlier one is visited.
const readAhead = 2

// Piece is part of the content of the entry at Index.
type Piece struct {
	Index       int
	Data        []byte
	First, Last bool
}

// batch is the pieces that one request to the store fills.
type batch struct {
	pieces []Piece
	sizes  []int64 // Of each piece's blob, or 0 if it has none.
	hashes [][]byte
	total  int64
	fetch  func() ([]*harnessv1.Blob, error)
}

func newBatch(ctx context.Context, store Store) *batch {
	b := new(batch)
	b.fetch = sync.OnceValues(func() ([]*harnessv1.Blob, error) { return store.Get(ctx, b.hashes) })
	return b
}

// Stream calls visit with the content of each entry, in order and in bounded memory. Every entry has at least one
// piece. A symlink's content is its target; a folder or a nil entry has none.
func Stream(ctx context.Context, store Store, entries []*Entry, visit func(Piece) error) error {
	store = cached(store)
	var fetching sync.WaitGroup
	defer fetching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var full []*batch
	b := newBatch(ctx, store)
	for i, entry := range entries {
		if entry.GetKind() != File || entry.Size == 0 {
			piece := Piece{Index: i, First: true, Last: true}
			if entry.GetKind() == Symlink {
				piece.Data = entry.Target
			}
			b.pieces, b.sizes = append(b.pieces, piece), append(b.sizes, 0)
			continue
		}
		for n, hash := range entry.Blobs {
			size := min(chunkSize, entry.Size-int64(n)*chunkSize)
			b.pieces = append(b.pieces, Piece{Index: i, First: n == 0, Last: n == len(entry.Blobs)-1})
			b.sizes, b.hashes, b.total = append(b.sizes, size), append(b.hashes, hash), b.total+size
			if b.total < batchBytes && len(b.hashes) < batchBlobs {
				continue
			}
			fetch := b.fetch
			fetching.Go(func() { _, _ = fetch() }) // It gives the same again to deliver.
			full, b = append(full, b), newBatch(ctx, store)
			if len(full) > readAhead {
				if err := full[0].deliver(ctx, entries, visit); err != nil {
					return err
				}
				full = slices.Delete(full, 0, 1)
			}
		}
	}
	for _, b := range append(full, b) {
		if err := b.deliver(ctx, entries, visit); err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) deliver(ctx context.Context, entries []*Entry, visit func(Piece) error) error {
	blobs, err := b.fetch()
	if err != nil {
		return err
	}
	for i, piece := range b.pieces {
		if b.sizes[i] > 0 {
			piece.Data, blobs = blobs[0].Data, blobs[1:]
			if int64(len(piece.Data)) != b.sizes[i] {
				return fmt.Errorf("%w: the file %.80q is not of the size that it claims", ErrInvalid, entries[piece.Index].Name)
			}
		}
		if err := visit(piece); err != nil {
			return err
		}
	}
	return ctx.Err()
}
