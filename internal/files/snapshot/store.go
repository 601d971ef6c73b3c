// Package snapshot stores folders as content-addressed trees, and compares, merges and restores them.
//
// An id is returned only once all that it names is durable. Trees are untrusted: each is checked as it is read, and
// every walk is bounded. Operations cost what changed, and neither follow a symlink nor leave the folder they are given.
package snapshot

import (
	"context"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Store holds one tenant's blobs. Each method takes any number of them and makes its own batches.
type Store interface {
	// FindMissing returns the hashes that the store lacks, and pins the rest against clean-up.
	FindMissing(ctx context.Context, hashes [][]byte) ([][]byte, error)
	// Put returns once the blobs are durable.
	Put(ctx context.Context, blobs []*harnessv1.Blob) error
	// Get returns the blobs in the order asked, or an error if one is missing.
	Get(ctx context.Context, hashes [][]byte) ([]*harnessv1.Blob, error)
}
