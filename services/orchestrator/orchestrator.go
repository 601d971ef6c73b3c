// Package orchestrator routes handoffs between agents and runs the agents' loops.
//
// It holds no state of its own. It takes a stream's id from the work queue, claims the stream, folds its events, and
// drives it until it has to wait. Any replica can carry on from any commit.
package orchestrator

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/model"
	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/service"
	"github.com/piharness/pi-harness/internal/platform/telemetry"
	"github.com/piharness/pi-harness/services/orchestrator/internal/replica"
)

// Defaults for a Config's zero values.
const (
	DefaultSlots = 10000
	// DefaultDrain leaves a few seconds of Kubernetes' usual thirty for handing over.
	DefaultDrain = 20 * time.Second
)

// Config is what an orchestrator needs.
type Config struct {
	// Name is the replica's, stable across restarts.
	Name    string
	Harness *config.Config
	Log     *slog.Logger
	Tracing *telemetry.Tracing
	// Listener, if set, serves gRPC health.
	Listener   net.Listener
	Links      *service.Links
	Checkpoint string
	NATS       *nats.Conn
	// Slots bounds the streams driven at once.
	Slots int
	// Drain is how long model requests may take to finish once Run's context has ended.
	Drain time.Duration
}

// Run works until ctx ends, and returns once its streams are handed over.
func Run(ctx context.Context, cfg Config) error {
	cfg.Slots = cmp.Or(cfg.Slots, DefaultSlots)
	cfg.Drain = cmp.Or(cfg.Drain, DefaultDrain)
	conn, err := cfg.Links.Dial(cfg.Checkpoint)
	if err != nil {
		return fmt.Errorf("dial the checkpoint service: %w", err)
	}
	defer func() { _ = conn.Close() }()

	group, ctx := errgroup.WithContext(ctx)
	if cfg.Listener != nil {
		group.Go(func() error { return service.Serve(ctx, cfg.Listener, cfg.Links.NewServer()) })
	}
	shared := replica.Replica{
		Harness: cfg.Harness, Log: cfg.Log, Tracing: cfg.Tracing, Links: cfg.Links, NATS: cfg.NATS,
		Journal: journal.New(conn), Models: model.NewRegistry(cfg.Harness),
	}
	group.Go(func() error {
		for ctx.Err() == nil {
			if err := live(ctx, cfg, shared); err != nil && ctx.Err() == nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}
