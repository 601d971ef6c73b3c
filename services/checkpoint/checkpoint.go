// Package checkpoint is the service that owns all storage: the journal, its leases and inboxes, the ledger of
// external calls, blobs and tokens. It keeps them in Postgres, and knows nothing of what agents do.
//
// Replicas are equal and hold no state. Nothing is acknowledged before Postgres has made it durable, and every
// call is safe to repeat on any replica.
package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/service"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	"github.com/piharness/pi-harness/internal/platform/telemetry"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	"github.com/piharness/pi-harness/services/checkpoint/internal/bucket"
	"github.com/piharness/pi-harness/services/checkpoint/internal/liveness"
	"github.com/piharness/pi-harness/services/checkpoint/internal/stall"
	"github.com/piharness/pi-harness/services/checkpoint/internal/store"
	"github.com/piharness/pi-harness/services/checkpoint/internal/sweep"
)

// Config is what a replica needs. Log and Tracing may be nil.
type Config struct {
	Name        string
	Log         *slog.Logger
	Tracing     *telemetry.Tracing
	Listener    net.Listener
	Links       *service.Links
	NATS        *nats.Conn
	DatabaseURL string
	// BucketURL names an S3-compatible bucket for large blobs. Without one they stay in Postgres.
	BucketURL string
	// Retention is how long an ended task is kept. Zero keeps it for ever.
	Retention time.Duration
	// DatabaseFault may be set by whoever runs the database. It returns what is wrong with it, such as a full disk.
	DatabaseFault func() error
}

// Run waits for Postgres, brings the schema up to date and serves until ctx ends. It closes the listener.
func Run(ctx context.Context, cfg Config) error {
	defer func() { _ = cfg.Listener.Close() }()
	if cfg.DatabaseURL == "" {
		return errors.New("the checkpoint service needs a database: set PI_HARNESS_DATABASE_URL")
	}
	log := cmp.Or(cfg.Log, slog.Default())
	db, err := store.Open(cfg.DatabaseURL, cfg.NATS)
	if err != nil {
		return err
	}
	defer db.Close()
	db.Bucket, err = bucket.Open(cfg.BucketURL)
	if err != nil {
		return err
	}
	if err := migrate(ctx, db, log); err != nil || ctx.Err() != nil {
		return err
	}
	if err := checkBucket(ctx, db, log); err != nil {
		return err
	}
	db.ExportMetrics()
	// Work that is published before the queue exists would have to wait for the sweep.
	_, _ = bus.OldestWork(ctx, cfg.NATS)

	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	monitor := liveness.New(ctx, db, cfg.NATS, log)
	background.Go(monitor.Run)
	sweeper := &sweep.Sweeper{Store: db, NATS: cfg.NATS, Log: log, Retention: cfg.Retention}
	background.Go(func() { sweeper.Run(ctx) })
	watcher := &stall.Watcher{Store: db, NATS: cfg.NATS, Log: log, DatabaseFault: cfg.DatabaseFault}
	background.Go(func() { watcher.Run(ctx) })

	server := cfg.Links.NewServer()
	server.TaskIsOpen = db.TaskIsOpen
	journal := &journalService{Store: db, monitor: monitor, watcher: watcher, tracing: cfg.Tracing}
	checkpointv1.RegisterJournalServiceServer(server, journal)
	checkpointv1.RegisterLedgerServiceServer(server, &ledgerService{journal: journal, links: cfg.Links})
	checkpointv1.RegisterBlobStoreServiceServer(server, db)
	checkpointv1.RegisterTokenStoreServiceServer(server, db)
	checkpointv1.RegisterForgeStoreServiceServer(server, db)
	checkpointv1.RegisterRelayServiceServer(server, &relayService{store: db, nats: cfg.NATS})
	return service.Serve(ctx, cfg.Listener, server)
}

// migrate waits out an outage, and gives up on what waiting cannot cure, such as a wrong password.
func migrate(ctx context.Context, db *store.Store, log *slog.Logger) error {
	for attempt := 0; ; attempt++ {
		err := db.Migrate(ctx)
		if err == nil || ctx.Err() != nil {
			return nil
		}
		if !store.IsOutage(err) {
			return fmt.Errorf("prepare the database: %w", err)
		}
		if attempt%40 == 0 {
			log.Warn("waiting for Postgres", "error", err)
		}
		sleep.For(ctx, 250*time.Millisecond)
	}
}

// checkBucket refuses a wrong setting. A bucket that is only away holds up just the tasks that need it.
func checkBucket(ctx context.Context, db *store.Store, log *slog.Logger) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	err := db.CheckBucket(ctx)
	if errors.Is(err, store.ErrNoBucket) || errors.Is(err, store.ErrWrongBucket) {
		return err
	}
	if err != nil && db.Bucket != nil {
		log.Warn("cannot check the bucket", "error", err)
	}
	return nil
}
