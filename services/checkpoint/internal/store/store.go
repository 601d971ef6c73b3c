// Package store is all of the product's SQL.
//
// Postgres decides everything. Each write is one function of the schema, which runs under its task's row lock,
// and writes from all callers share commits. Only after a commit does the store publish on NATS what it caused.
// Errors are gRPC statuses: UNAVAILABLE means that the write may or may not have happened, and is safe to repeat.
package store

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"github.com/piharness/pi-harness/internal/platform/sleep"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	"github.com/piharness/pi-harness/services/checkpoint/internal/bucket"
)

const (
	applicationName = "pi-harness-checkpoint"
	// Plans are cached while the tables are still small, when reading a whole table looks cheapest.
	sessionSettings = `SET enable_seqscan = off; SET jit = off; SET default_transaction_isolation = 'read committed';`
	// spareConnections is how many calls of TryAppend may commit beside the batches.
	spareConnections = 2
)

// Store is one replica's access to the database. It serves four of the checkpoint service's five APIs, and
// all of the journal's but Attend.
type Store struct {
	checkpointv1.UnimplementedJournalServiceServer
	checkpointv1.UnimplementedBlobStoreServiceServer
	checkpointv1.UnimplementedTokenStoreServiceServer
	checkpointv1.UnimplementedForgeStoreServiceServer

	// Bucket holds the large blobs, if there is one. Set it before the first call.
	Bucket        *bucket.Bucket
	bucketFailure atomic.Pointer[failure]

	// Commits and liveness have connections of their own, so that neither waits behind a large read.
	pool, commits, liveness *pgxpool.Pool

	nats                          *nats.Conn
	jobs                          chan *job
	spare                         *semaphore.Weighted
	timerSet, taskEnded, repacked sleep.Notifier

	writeHealth writeHealth
	// republishedAt is in Unix nanoseconds.
	republishedAt atomic.Int64

	life       context.Context
	stop       context.CancelFunc
	committers sync.WaitGroup
}

// Open returns a store without connecting. Call Migrate before anything else.
func Open(databaseURL string, nc *nats.Conn) (*Store, error) {
	config, err := parseURL(databaseURL)
	if err != nil {
		return nil, err
	}
	config.ConnConfig.RuntimeParams["application_name"] = applicationName

	s := &Store{
		nats: nc, jobs: make(chan *job, maxQueuedJobs), spare: semaphore.NewWeighted(spareConnections),
		timerSet: sleep.NewNotifier(), taskEnded: sleep.NewNotifier(), repacked: sleep.NewNotifier(),
	}
	s.life, s.stop = context.WithCancel(context.Background())
	// Fewer committers make larger batches. One keeps a Postgres core busy, which is all that a small machine has.
	committers := min(max(runtime.GOMAXPROCS(0)/4, 1), 4)
	for _, p := range []struct {
		into     **pgxpool.Pool
		size     int32
		settings string
	}{
		{&s.pool, max(config.MaxConns, 6), ``},
		// Left to choose, Postgres would plan each append anew, which costs more than running it.
		{&s.commits, int32(committers) + spareConnections, `SET plan_cache_mode = force_generic_plan`},
		// Liveness writes do not wait for the disk: one that a Postgres crash loses is made again, and any write that
		// depends on one commits later and does wait.
		{&s.liveness, 3, `SET synchronous_commit = off`},
	} {
		sized := config.Copy()
		sized.MaxConns, sized.MinConns = p.size, 0
		sized.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.Exec(ctx, sessionSettings+p.settings)
			return err
		}
		*p.into, err = pgxpool.NewWithConfig(s.life, sized)
		if err != nil {
			s.Close()
			return nil, fmt.Errorf("open the database: %w", err)
		}
	}
	for range committers {
		s.committers.Go(s.commitJobs)
	}
	return s, nil
}

func parseURL(databaseURL string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(databaseURL)
	if err != nil {
		// The error would quote the URL, and its password cannot be told apart when it does not parse.
		return nil, errors.New("the database URL does not parse: write postgres://USER:PASSWORD@HOST:PORT/DATABASE")
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	config.PingTimeout = connectTimeout
	return config, nil
}

// Close fails the writes that are still queued and closes the connections.
func (s *Store) Close() {
	s.stop()
	s.committers.Wait()
	measured.CompareAndSwap(s, nil)
	for _, pool := range []*pgxpool.Pool{s.pool, s.commits, s.liveness} {
		if pool != nil {
			pool.Close()
		}
	}
}
