package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/services/checkpoint/internal/bucket"
)

// With a bucket, a large blob's bytes are an object there, and its row holds only the object's name.
//
// Every object is named either by a blob or by a row of loose_objects, and only loose ones are ever deleted. An object is
// loose from before its upload until its blob commits, and again once its blob is deleted. Names are random and used
// once, so a late delete cannot hit a new upload of the same content.

const (
	// minObject is the packed size from which a blob goes to the bucket. Below it a request costs more than the row does,
	// and edits of ordinary source files do not wait for the bucket. The index blobs_to_move has the same number.
	minObject = 32 << 10
	// objectsAtOnce bounds the requests that one call makes to the bucket.
	objectsAtOnce  = 8
	objectsPerMove = 16
	// longestUpload must stay well below the time for which loose objects are kept.
	longestUpload = 30 * time.Minute
)

// ErrNoBucket means that the database names objects, and this process has not been told where they are.
var ErrNoBucket = errors.New("the database keeps its large files in a bucket: set " + bucket.Variable)

// upload stores each value as a new, loose object, and returns their names.
func (s *Store) upload(ctx context.Context, values [][]byte) ([]string, error) {
	names := column(values, func([]byte) string { return rand.Text() })
	if _, err := s.pool.Exec(ctx, `INSERT INTO loose_objects (name) SELECT unnest($1::text[])`, names); err != nil {
		return nil, err
	}
	return names, s.useBucket(ctx, len(names), func(ctx context.Context, i int) error { return s.Bucket.Put(ctx, names[i], values[i]) })
}

// adopt runs a statement that gives objects to blobs, and returns the name of each object that a blob now has.
// Those of the uploaded objects stop being loose in the same commit.
func (s *Store) adopt(ctx context.Context, uploaded []string, statement string, args ...any) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, statement, args...)
		taken, err := pgx.CollectRows(rows, pgx.RowTo[string])
		if err != nil {
			return err
		}
		taken = slices.DeleteFunc(taken, func(name string) bool { return !slices.Contains(uploaded, name) })
		fresh, err := tx.Exec(ctx, `DELETE FROM loose_objects WHERE name = ANY($1) AND since > clock_timestamp() - $2::interval`, taken, longestUpload)
		if err == nil && int(fresh.RowsAffected()) < len(taken) {
			return status.Error(codes.Unavailable, "an upload took so long that its object may have been cleaned up")
		}
		return err
	})
}

// download returns the objects' contents, in order.
func (s *Store) download(ctx context.Context, names []string) ([][]byte, error) {
	values := make([][]byte, len(names))
	return values, s.useBucket(ctx, len(names), func(ctx context.Context, i int) (err error) {
		values[i], err = s.Bucket.Get(ctx, names[i])
		return err
	})
}

// useBucket makes requests side by side. Any failure but a lost object is UNAVAILABLE, so that tasks wait for its cure.
func (s *Store) useBucket(ctx context.Context, requests int, request func(context.Context, int) error) error {
	if requests == 0 {
		return nil
	}
	if s.Bucket == nil {
		return status.Error(codes.Unavailable, ErrNoBucket.Error())
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(objectsAtOnce)
	for i := range requests {
		group.Go(func() error { return request(groupCtx, i) })
	}
	err := group.Wait()
	switch {
	case err == nil:
		s.bucketFailure.Store(nil)
		return nil
	case errors.Is(err, bucket.ErrMissing):
		return status.Errorf(codes.DataLoss, "%v: restore from a backup", err)
	case !errors.Is(ctx.Err(), context.Canceled):
		s.bucketFailure.Store(&failure{err, time.Now()})
	}
	return status.Error(codes.Unavailable, err.Error())
}

type failure struct {
	err error
	at  time.Time
}

// BucketFailure returns why this replica's requests to the bucket are failing, or nil when they are not.
func (s *Store) BucketFailure() error {
	// A request that hangs is tried again only after two minutes.
	if last := s.bucketFailure.Load(); last != nil && time.Since(last.at) < 3*time.Minute {
		return last.err
	}
	return nil
}

// ErrWrongBucket means that the bucket cannot serve this database.
var ErrWrongBucket = errors.New(bucket.Variable + " cannot be used")

// CheckBucket returns ErrNoBucket or ErrWrongBucket if the setting is wrong. Any other error may pass by itself.
func (s *Store) CheckBucket(ctx context.Context) error {
	rows, _ := s.pool.Query(ctx, `SELECT object FROM blobs WHERE object IS NOT NULL ORDER BY object LIMIT 5`)
	known, err := pgx.CollectRows(rows, pgx.RowTo[string])
	switch {
	case err != nil || s.Bucket == nil && len(known) == 0:
		return err
	case s.Bucket == nil:
		return ErrNoBucket
	}
	// One lost object is no reason to stop the server, but a bucket that has none of them is another one.
	for _, name := range known {
		_, err = s.Bucket.Get(ctx, name)
		if !errors.Is(err, bucket.ErrMissing) {
			break
		}
	}
	if errors.Is(err, bucket.ErrMissing) {
		return fmt.Errorf("%w: it lacks this database's files, so name the bucket and folder that have them", ErrWrongBucket)
	}
	probe := "probe-" + rand.Text()
	if err == nil {
		err = s.Bucket.Put(ctx, probe, []byte("probe"))
	}
	if err == nil {
		_, err = s.Bucket.Get(ctx, probe)
		err = errors.Join(err, s.Bucket.Delete(ctx, probe))
	}
	if bucket.IsRefusal(err) {
		return fmt.Errorf("%w: %w", ErrWrongBucket, err)
	}
	return err
}

// MoveBlobs moves a few large blobs from Postgres to the bucket, and returns how many it found. Readers see either form.
func (s *Store) MoveBlobs(ctx context.Context) (int, error) {
	type blob struct {
		Tenant     string
		Hash, Data []byte
	}
	// Replicas that start at random places seldom upload the same blobs.
	start := make([]byte, 8)
	_, _ = rand.Read(start) // It never fails.
	var blobs []blob
	for _, from := range [][]byte{start, {}} {
		rows, _ := s.pool.Query(ctx, fmt.Sprintf(`
			SELECT tenant, hash, data FROM blobs WHERE length(data) >= %d AND NOT is_tree AND hash >= $1 ORDER BY hash LIMIT $2`, minObject),
			from, objectsPerMove)
		var err error
		blobs, err = pgx.CollectRows(rows, pgx.RowToStructByPos[blob])
		if err != nil {
			return 0, err
		}
		if len(blobs) > 0 {
			break
		}
	}
	if len(blobs) == 0 {
		return 0, nil
	}
	names, err := s.upload(ctx, column(blobs, func(b blob) []byte { return b.Data }))
	// Each has a commit of its own, so that no lock is held while another is waited for.
	for i := 0; i < len(blobs) && err == nil; i++ {
		err = s.adopt(ctx, names, `
			UPDATE blobs SET object = $3, object_size = length(data), data = '' WHERE tenant = $1 AND hash = $2 AND object IS NULL RETURNING object`,
			blobs[i].Tenant, blobs[i].Hash, names[i])
	}
	return len(blobs), err
}

// DeleteLooseObjects deletes the objects that no blob has had for `grace`, which lets readers and backups finish.
func (s *Store) DeleteLooseObjects(ctx context.Context, grace time.Duration) error {
	for {
		rows, _ := s.pool.Query(ctx, `SELECT name FROM loose_objects WHERE since < now() - $1::interval ORDER BY since LIMIT $2`, grace, blobsPerStatement)
		names, err := pgx.CollectRows(rows, pgx.RowTo[string])
		if err != nil || len(names) == 0 {
			return err
		}
		if err := s.useBucket(ctx, len(names), func(ctx context.Context, i int) error { return s.Bucket.Delete(ctx, names[i]) }); err != nil {
			return err
		}
		if _, err := s.pool.Exec(ctx, `DELETE FROM loose_objects WHERE name = ANY($1)`, names); err != nil {
			return err
		}
	}
}
