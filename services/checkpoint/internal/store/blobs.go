package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"slices"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/platform/crashpoint"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	// blobOverhead is what a blob adds to a response besides its data.
	blobOverhead = 48
	maxGetBlobs  = maxPageBytes / blobOverhead
)

// FindMissing returns the hashes that the tenant lacks.
func (s *Store) FindMissing(ctx context.Context, request *checkpointv1.FindMissingRequest) (*checkpointv1.FindMissingResponse, error) {
	if err := checkHashes(request.Tenant, request.Hashes); err != nil {
		return nil, err
	}
	sizes, err := s.useBlobs(ctx, request.Tenant, request.Hashes)
	if err != nil {
		return nil, asStatus(ctx, err)
	}
	response := new(checkpointv1.FindMissingResponse)
	for _, hash := range request.Hashes {
		if _, found := sizes[digest(hash)]; !found {
			response.Hashes = append(response.Hashes, hash)
		}
	}
	return response, nil
}

// digest is a blob's hash as a map key.
type digest [sha256.Size]byte

// useBlobs returns the sizes of the blobs that exist, and pins them. Only a condemned blob costs a write.
func (s *Store) useBlobs(ctx context.Context, tenant string, hashes [][]byte) (map[digest]int, error) {
	var (
		sizes     = make(map[digest]int, len(hashes))
		condemned [][]byte
		hash      []byte
		size      int
		safe      bool
	)
	rows, _ := s.pool.Query(ctx, `
		SELECT b.* FROM unnest($2::bytea[]) wanted, LATERAL (
			SELECT hash, size, condemned_at IS NULL FROM blobs WHERE tenant = $1 AND hash = wanted LIMIT 1) b`, tenant, hashes)
	_, err := pgx.ForEachRow(rows, []any{&hash, &size, &safe}, func() error {
		if safe {
			sizes[digest(hash)] = size
		} else {
			condemned = append(condemned, hash)
		}
		return nil
	})
	if err != nil || len(condemned) == 0 {
		return sizes, err
	}
	// One that a clean-up deletes first is not returned, and so counts as missing.
	rows, _ = s.pool.Query(ctx, `
		UPDATE blobs SET condemned_at = NULL WHERE (tenant, hash) IN (`+lockBlobs+`) RETURNING hash, size`, tenant, condemned)
	_, err = pgx.ForEachRow(rows, []any{&hash, &size}, func() error {
		sizes[digest(hash)] = size
		return nil
	})
	return sizes, err
}

// lockBlobs locks in the order of the hashes, as Put does.
const lockBlobs = `SELECT tenant, hash FROM blobs WHERE tenant = $1 AND hash = ANY($2) ORDER BY hash FOR UPDATE`

// Put stores blobs, all or none.
func (s *Store) Put(ctx context.Context, request *checkpointv1.PutRequest) (*checkpointv1.PutResponse, error) {
	if err := checkHashes(request.Tenant, nil); err != nil {
		return nil, err
	}
	var rows []*blobRow
	for _, blob := range slices.SortedFunc(slices.Values(request.Blobs), func(a, b *harnessv1.Blob) int {
		return bytes.Compare(a.GetHash(), b.GetHash())
	}) {
		if sum := sha256.Sum256(blob.GetData()); !bytes.Equal(sum[:], blob.GetHash()) {
			return nil, invalid("the blob %.32x does not match its hash", blob.GetHash())
		}
		if len(rows) == 0 || !bytes.Equal(rows[len(rows)-1].hash, blob.Hash) {
			rows = append(rows, &blobRow{hash: blob.Hash, packed: pack(blob.Data), size: int32(len(blob.Data)), isTree: len(references(blob.Data)) > 0})
		}
	}
	uploaded, err := s.uploadLarge(ctx, rows)
	if err != nil {
		return nil, asStatus(ctx, err)
	}
	crashpoint.Reach("checkpoint.before-put")
	if err := s.writeHealth.track(func() error { return s.insertBlobs(ctx, request.Tenant, rows, uploaded) }); err != nil {
		return nil, asStatus(ctx, err)
	}
	crashpoint.Reach("checkpoint.after-put")
	return new(checkpointv1.PutResponse), nil
}

// blobRow is a blob on its way into the database.
type blobRow struct {
	hash, packed []byte
	size         int32
	isTree       bool
	// object and objectSize are set, and packed is empty, once its bytes are in the bucket.
	object     *string
	objectSize *int32
}

// uploadLarge moves the bytes of large blobs to the bucket, if there is one. Trees stay, since clean-up reads them all.
func (s *Store) uploadLarge(ctx context.Context, rows []*blobRow) ([]string, error) {
	large := slices.DeleteFunc(slices.Clone(rows), func(b *blobRow) bool { return s.Bucket == nil || b.isTree || len(b.packed) < minObject })
	if len(large) == 0 {
		return nil, nil
	}
	names, err := s.upload(ctx, column(large, func(b *blobRow) []byte { return b.packed }))
	if err != nil {
		return nil, err
	}
	for i, b := range large {
		b.object, b.objectSize, b.packed = &names[i], new(int32(len(b.packed))), []byte{}
	}
	return names, nil
}

func (s *Store) insertBlobs(ctx context.Context, tenant string, rows []*blobRow, uploaded []string) error {
	const insert = `
		INSERT INTO blobs (tenant, hash, data, size, is_tree, object, object_size)
		SELECT $1, * FROM unnest($2::bytea[], $3::bytea[], $4::integer[], $5::boolean[], $6::text[], $7::integer[])
		ON CONFLICT (tenant, hash) DO UPDATE SET condemned_at = NULL WHERE blobs.condemned_at IS NOT NULL`
	args := []any{
		tenant,
		column(rows, func(b *blobRow) []byte { return b.hash }),
		column(rows, func(b *blobRow) []byte { return b.packed }),
		column(rows, func(b *blobRow) int32 { return b.size }),
		column(rows, func(b *blobRow) bool { return b.isTree }),
		column(rows, func(b *blobRow) *string { return b.object }),
		column(rows, func(b *blobRow) *int32 { return b.objectSize }),
	}
	if len(uploaded) > 0 {
		return s.adopt(ctx, uploaded, insert+` RETURNING coalesce(object, '')`, args...)
	}
	_, err := s.pool.Exec(ctx, insert, args...)
	return err
}

// references returns the blobs that data refers to if it reads as a Tree. A file that happens to read as one
// only keeps more.
func references(data []byte) (hashes []digest) {
	var tree harnessv1.Tree
	if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, &tree) != nil {
		return nil
	}
	for _, entry := range tree.Entries {
		for _, hash := range entry.Blobs {
			if len(hash) == sha256.Size {
				hashes = append(hashes, digest(hash))
			}
		}
	}
	return hashes
}

// Get returns as many of the blobs as fit in a page, or NOT_FOUND if one of those is missing.
func (s *Store) Get(ctx context.Context, request *checkpointv1.GetRequest) (*checkpointv1.GetResponse, error) {
	hashes := request.Hashes[:min(len(request.Hashes), maxGetBlobs)]
	if err := checkHashes(request.Tenant, hashes); err != nil {
		return nil, err
	}
	sizes, err := s.useBlobs(ctx, request.Tenant, hashes)
	if err != nil {
		return nil, asStatus(ctx, err)
	}
	total := 0
	for i, hash := range hashes {
		total += sizes[digest(hash)] + blobOverhead
		if total > maxPageBytes && i > 0 {
			hashes = hashes[:i]
			break
		}
	}
	found := make(map[digest][]byte, len(hashes))
	if err := s.readBlobs(ctx, request.Tenant, hashes, func(hash digest, data []byte) { found[hash] = data }); err != nil {
		return nil, asStatus(ctx, err)
	}
	response := &checkpointv1.GetResponse{Blobs: make([]*harnessv1.Blob, len(hashes))}
	for i, hash := range hashes {
		data, ok := found[digest(hash)]
		if !ok {
			return nil, status.Errorf(codes.NotFound, "there is no blob %x", hash)
		}
		response.Blobs[i] = &harnessv1.Blob{Hash: hash, Data: data}
	}
	return response, nil
}

func (s *Store) readBlobs(ctx context.Context, tenant string, hashes [][]byte, each func(digest, []byte)) error {
	deliver := func(hash digest, packed []byte) error {
		data, err := unpack(packed)
		if err == nil {
			each(hash, data)
		}
		return err
	}
	var (
		hash, packed []byte
		object       string
		objects      []string
		inBucket     []digest
	)
	rows, _ := s.pool.Query(ctx, `
		SELECT b.* FROM unnest($2::bytea[]) wanted, LATERAL (
			SELECT hash, data, coalesce(object, '') FROM blobs WHERE tenant = $1 AND hash = wanted LIMIT 1) b`, tenant, hashes)
	_, err := pgx.ForEachRow(rows, []any{&hash, &packed, &object}, func() error {
		if object == "" {
			return deliver(digest(hash), packed)
		}
		objects, inBucket = append(objects, object), append(inBucket, digest(hash))
		return nil
	})
	if err != nil {
		return err
	}
	downloaded, err := s.download(ctx, objects)
	for i := 0; i < len(objects) && err == nil; i++ {
		err = deliver(inBucket[i], downloaded[i])
	}
	return err
}

func checkHashes(tenant string, hashes [][]byte) error {
	if slices.ContainsFunc(hashes, func(hash []byte) bool { return len(hash) != sha256.Size }) {
		return invalid("a blob's hash is the %d bytes of its SHA-256", sha256.Size)
	}
	return checkNames("the tenant", tenant)
}
