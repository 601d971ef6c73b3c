package api

import (
	"context"
	"crypto/sha256"
	"strings"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

type blobs struct {
	harnessv1.UnimplementedBlobServiceServer
	*Backend
}

func (b *blobs) FindMissingBlobs(ctx context.Context, request *harnessv1.FindMissingBlobsRequest) (*harnessv1.FindMissingBlobsResponse, error) {
	if err := checkHashes(request.GetHashes()); err != nil {
		return nil, err
	}
	missing, err := b.Store.Blobs(tenant(ctx)).FindMissing(ctx, request.GetHashes())
	return &harnessv1.FindMissingBlobsResponse{Hashes: missing}, err
}

func (b *blobs) PutBlobs(ctx context.Context, request *harnessv1.PutBlobsRequest) (*harnessv1.PutBlobsResponse, error) {
	if err := checkSize("blobs", len(request.GetBlobs()), maxHashes, "entries"); err != nil {
		return nil, err
	}
	return &harnessv1.PutBlobsResponse{}, b.Store.Blobs(tenant(ctx)).Put(ctx, request.GetBlobs())
}

func (b *blobs) GetBlobs(ctx context.Context, request *harnessv1.GetBlobsRequest) (*harnessv1.GetBlobsResponse, error) {
	if err := checkHashes(request.GetHashes()); err != nil {
		return nil, err
	}
	found, err := b.Store.BlobStore.Get(ctx, &checkpointv1.GetRequest{Tenant: tenant(ctx), Hashes: request.GetHashes()})
	return &harnessv1.GetBlobsResponse{Blobs: found.GetBlobs()}, err
}

func (b *blobs) BuildSnapshot(ctx context.Context, request *harnessv1.BuildSnapshotRequest) (*harnessv1.BuildSnapshotResponse, error) {
	if err := checkSize("files", len(request.GetFiles()), maxHashes, "entries"); err != nil {
		return nil, err
	}
	// Each name in a path can be a new folder, which costs far more than the bytes that ask for it.
	const maxNames = 1 << 16
	editor, names := snapshot.NewEditor(b.files(ctx), request.GetSnapshot()), 0
	for _, file := range request.GetFiles() {
		path := string(file.GetName())
		names += strings.Count(path, "/") + 1
		if err := checkSize("files", names, maxNames, "names in their paths"); err != nil {
			return nil, err
		}
		editor.Set(path, file)
	}
	id, err := editor.Commit(ctx)
	return &harnessv1.BuildSnapshotResponse{Snapshot: id}, err
}

func checkHashes(hashes [][]byte) error {
	for _, hash := range hashes {
		if len(hash) != sha256.Size {
			return refuse.Invalid.Errorf("hashes has one of %d bytes: each is the 32 bytes of a SHA-256, in base64 over REST", len(hash))
		}
	}
	return checkSize("hashes", len(hashes), maxHashes, "entries")
}
