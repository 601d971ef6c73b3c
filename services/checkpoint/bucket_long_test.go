//go:build long

package checkpoint_test

import (
	"crypto/rand"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/piharness/pi-harness/internal/platform/postgres/postgrestest"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/checkpoint"
	"github.com/piharness/pi-harness/services/checkpoint/checkpointtest"
	"github.com/piharness/pi-harness/services/checkpoint/internal/bucket"
	"github.com/piharness/pi-harness/services/checkpoint/internal/store"
	"github.com/piharness/pi-harness/test/s3server"
)

func withBucket(s3 *s3server.Server) checkpointtest.Option {
	return func(cfg *checkpoint.Config) { cfg.BucketURL = s3.URL.String() }
}

func largeContent() string {
	data := make([]byte, 100<<10)
	_, _ = rand.Read(data)
	return string(data)
}

func (r *rig) assertReadable(blobs []*harnessv1.Blob) {
	var hashes [][]byte
	for _, blob := range blobs {
		hashes = append(hashes, blob.Hash)
	}
	for i, got := range must(r.Client.Blobs(tenant).Get(r.ctx, hashes)) {
		require.True(r.t, slices.Equal(blobs[i].Data, got.Data), "blob %d differs", i)
	}
}

func (r *rig) inBucket() int {
	return r.count(`SELECT count(*) FROM blobs WHERE object IS NOT NULL AND data = ''`)
}

func (r *rig) storeWith(bucketURL string) *store.Store {
	db := must(store.Open(r.DatabaseURL, r.NATS))
	r.t.Cleanup(db.Close)
	db.Bucket = must(bucket.Open(bucketURL))
	return db
}

func TestBucketHoldsLargeBlobsUntilNothingNeedsThem(t *testing.T) {
	s3 := s3server.Start(t)
	r := newRig(t, withBucket(s3))
	content := largeContent()
	kept, unused, small := r.upload(content), r.upload(largeContent()), r.upload("small")
	r.upload(content)
	r.begin("t").commit(&checkpointv1.Append{Snapshots: []string{kept.id()}}, "event")
	assert.Equal(t, 2, r.inBucket())
	assert.Equal(t, 3, s3.Objects(t), "the repeated upload is loose")
	r.assertReadable(slices.Concat(kept, unused, small))
	assert.Greater(t, must(r.Client.Measure(r.ctx, tenant)).FileBytes, int64(len(content)))

	r.collectFully()
	db := r.storeWith(s3.URL.String())
	require.NoError(t, db.DeleteLooseObjects(r.ctx, time.Hour))
	assert.Equal(t, 3, s3.Objects(t), "a backup may still be copying them")
	// The same content comes back before its old object is deleted.
	require.NoError(t, r.Client.Blobs(tenant).Put(r.ctx, unused))
	require.NoError(t, db.DeleteLooseObjects(r.ctx, 0))
	assert.Equal(t, 2, s3.Objects(t))
	r.assertReadable(slices.Concat(kept, unused))

	for object := range s3.Client.ListObjectsIter(r.ctx, s3server.Bucket, minio.ListObjectsOptions{Prefix: "blobs/"}) {
		require.NoError(t, s3.Client.RemoveObject(r.ctx, s3server.Bucket, object.Key, minio.RemoveObjectOptions{}))
	}
	assert.Equal(t, codes.DataLoss, codeOf(r.Client.BlobStore.Get(r.ctx, &checkpointv1.GetRequest{Tenant: tenant, Hashes: [][]byte{kept[0].Hash}})))
}

func TestBucketTakesOverOldBlobsWhileTheyAreRead(t *testing.T) {
	s3, old := s3server.Start(t), newRig(t)
	var blobs []*harnessv1.Blob
	for range 100 {
		blobs = append(blobs, old.upload(largeContent())...)
	}
	old.Stop()
	r := rigOn(t, old.Replica(t, withBucket(s3)))
	r.Replica(t, withBucket(s3))
	r.eventually(func() bool {
		r.assertReadable(blobs)
		return r.inBucket() == 100
	}, "every large blob has moved")
	r.assertReadable(blobs)
	// Whatever both replicas uploaded is loose once, and deleting that takes nothing from a blob.
	require.NoError(t, r.storeWith(s3.URL.String()).DeleteLooseObjects(r.ctx, 0))
	r.assertReadable(blobs)
}

func TestBucketIsInABackupThatRestoresWithoutIt(t *testing.T) {
	s3 := s3server.Start(t)
	r := newRig(t, withBucket(s3))
	blobs := slices.Concat(r.upload(largeContent()), r.upload("small"))
	backup, restoredURL := filepath.Join(t.TempDir(), "backup"), postgrestest.URL(t)
	_, err := checkpoint.Backup(r.ctx, r.DatabaseURL, "", backup)
	require.ErrorIs(t, err, store.ErrNoBucket)
	must(checkpoint.Backup(r.ctx, r.DatabaseURL, s3.URL.String(), backup))
	s3.Kill()
	must(checkpoint.Restore(r.ctx, restoredURL, backup))
	rigOn(t, checkpointtest.Start(t, func(cfg *checkpoint.Config) { cfg.DatabaseURL = restoredURL })).assertReadable(blobs)
}

func TestBucketThatIsWrongIsRefusedAndOneThatIsAwayIsWaitedFor(t *testing.T) {
	s3 := s3server.Start(t)
	r := newRig(t, withBucket(s3))
	wrongKey, wrongFolder := s3.URL, s3.URL
	wrongKey.User, wrongFolder.Path = url.UserPassword("test", "wrong"), "/files/other"
	require.ErrorIs(t, r.storeWith(wrongKey.String()).CheckBucket(r.ctx), store.ErrWrongBucket)
	require.NoError(t, r.storeWith(wrongFolder.String()).CheckBucket(r.ctx), "any folder will do for a database with no objects")
	r.upload(largeContent())
	require.ErrorIs(t, r.storeWith(wrongFolder.String()).CheckBucket(r.ctx), store.ErrWrongBucket)
	require.ErrorIs(t, r.storeWith("").CheckBucket(r.ctx), store.ErrNoBucket)

	s3.Signal(syscall.SIGSTOP)
	large, stored := snapshotOf(largeContent()), make(chan error, 1)
	go func() { stored <- r.Client.Blobs(tenant).Put(r.ctx, large) }()
	r.assertReadable(r.upload("small files go on"))
	r.eventually(func() bool {
		stalls := must(r.Client.Journal.ListStalls(r.ctx, new(checkpointv1.ListStallsRequest))).Stalls
		return slices.ContainsFunc(stalls, func(s *checkpointv1.FleetStall) bool { return strings.Contains(s.Stall.Message, "bucket") })
	}, "the stall is reported")
	assert.Zero(t, r.stored(large))
	s3.Signal(syscall.SIGCONT)
	require.NoError(t, receive(t, stored))
	r.assertReadable(large)
}
