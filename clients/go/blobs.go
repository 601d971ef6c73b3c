package piharness

import (
	"context"
	"errors"
	"fmt"
	"slices"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	batchBytes  = 3 << 20
	batchHashes = 8192
)

// BlobStore moves any number of blobs, in batches that the server takes. It tries each batch until the server
// answers or the context ends.
type BlobStore struct{ client *Client }

// BlobStore returns the blobs of the token's tenant.
func (c *Client) BlobStore() BlobStore { return BlobStore{c} }

// FindMissing returns the hashes that the server lacks, and pins the rest against clean-up.
func (s BlobStore) FindMissing(ctx context.Context, hashes [][]byte) ([][]byte, error) {
	var missing [][]byte
	for batch := range slices.Chunk(hashes, batchHashes) {
		reply, err := retryCall(ctx, s.client, s.client.Blobs.FindMissingBlobs, &harnessv1.FindMissingBlobsRequest{Hashes: batch})
		if err != nil {
			return nil, fmt.Errorf("ask which blobs the server lacks: %w", err)
		}
		missing = append(missing, reply.GetHashes()...)
	}
	return missing, nil
}

// Put returns once the blobs are durable.
func (s BlobStore) Put(ctx context.Context, blobs []*harnessv1.Blob) error {
	for len(blobs) > 0 {
		count, size := 1, len(blobs[0].GetData())
		for ; count < min(len(blobs), batchHashes); count++ {
			size += len(blobs[count].GetData())
			if size > batchBytes {
				break
			}
		}
		if _, err := retryCall(ctx, s.client, s.client.Blobs.PutBlobs, &harnessv1.PutBlobsRequest{Blobs: blobs[:count]}); err != nil {
			return fmt.Errorf("upload blobs: %w", err)
		}
		blobs = blobs[count:]
	}
	return nil
}

// Get returns the blobs in the order asked, or an error if one is missing.
func (s BlobStore) Get(ctx context.Context, hashes [][]byte) ([]*harnessv1.Blob, error) {
	blobs := make([]*harnessv1.Blob, 0, len(hashes))
	for len(blobs) < len(hashes) {
		batch := hashes[len(blobs):min(len(hashes), len(blobs)+batchHashes)]
		reply, err := retryCall(ctx, s.client, s.client.Blobs.GetBlobs, &harnessv1.GetBlobsRequest{Hashes: batch})
		if err != nil {
			return nil, fmt.Errorf("download blobs: %w", err)
		}
		if len(reply.GetBlobs()) == 0 {
			return nil, errors.New("download blobs: the server sent none")
		}
		blobs = append(blobs, reply.GetBlobs()...)
	}
	return blobs, nil
}
