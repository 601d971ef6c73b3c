package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	blobsPerCall = 2048
	bytesPerPut  = 3 << 20
	parallelGets = 4
)

// Blobs returns one tenant's blobs.
func (c *Client) Blobs(tenant string) Blobs { return Blobs{c.BlobStore, tenant} }

// Blobs is a snapshot.Store.
type Blobs struct {
	service checkpointv1.BlobStoreServiceClient
	tenant  string
}

// FindMissing returns the hashes that the store lacks.
func (b Blobs) FindMissing(ctx context.Context, hashes [][]byte) ([][]byte, error) {
	var missing [][]byte
	for chunk := range slices.Chunk(hashes, blobsPerCall) {
		response, err := b.service.FindMissing(ctx, &checkpointv1.FindMissingRequest{Tenant: b.tenant, Hashes: chunk})
		if err != nil {
			return nil, fmt.Errorf("look for blobs: %w", err)
		}
		missing = append(missing, response.Hashes...)
	}
	return missing, nil
}

// Put stores its batches in order, so a Tree that follows its contents is never there without them.
func (b Blobs) Put(ctx context.Context, all []*harnessv1.Blob) error {
	for len(all) > 0 {
		n, size := 1, len(all[0].Data)
		for ; n < min(len(all), blobsPerCall) && size+len(all[n].Data) <= bytesPerPut; n++ {
			size += len(all[n].Data)
		}
		if _, err := b.service.Put(ctx, &checkpointv1.PutRequest{Tenant: b.tenant, Blobs: all[:n]}); err != nil {
			return fmt.Errorf("store blobs: %w", err)
		}
		all = all[n:]
	}
	return nil
}

// Get returns the blobs in the order asked.
func (b Blobs) Get(ctx context.Context, hashes [][]byte) ([]*harnessv1.Blob, error) {
	found := make([]*harnessv1.Blob, len(hashes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelGets)
	for start := 0; start < len(hashes); start += blobsPerCall {
		group.Go(func() error {
			for next, end := start, min(start+blobsPerCall, len(hashes)); next < end; {
				response, err := b.service.Get(ctx, &checkpointv1.GetRequest{Tenant: b.tenant, Hashes: hashes[next:end]})
				if err != nil {
					return fmt.Errorf("read blobs: %w", err)
				}
				if len(response.Blobs) == 0 {
					return errors.New("read blobs: the checkpoint service returned none")
				}
				next += copy(found[next:end], response.Blobs)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return found, nil
}
