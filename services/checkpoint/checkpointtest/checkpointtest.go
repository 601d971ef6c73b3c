// Package checkpointtest runs a real checkpoint service, on real Postgres and NATS, for other packages' tests.
package checkpointtest

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/postgres/postgrestest"
	"github.com/piharness/pi-harness/internal/platform/service"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	"github.com/piharness/pi-harness/services/checkpoint"
)

// Fixture is a running replica and the ways to reach it. It stops when the test ends.
type Fixture struct {
	Conn        *grpc.ClientConn
	Client      *journal.Client
	NATS        *nats.Conn
	Links       *service.Links
	Address     string
	DatabaseURL string
	// Stop shuts the replica down early.
	Stop func()
}

// Option changes a replica's configuration before it starts.
type Option func(*checkpoint.Config)

// Start runs a replica with a database and a NATS server of its own.
func Start(t testing.TB, options ...Option) *Fixture {
	t.Helper()
	server, err := bus.Embed(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(server.Close)
	nc, err := server.Connect()
	require.NoError(t, err)
	t.Cleanup(nc.Close)
	return start(t, checkpoint.Config{Name: "checkpoint", Links: service.InProcess(), NATS: nc}, options)
}

// Replica runs another replica on the same database and NATS server. With the Name of one that has stopped, it
// takes over that one's address.
func (f *Fixture) Replica(t testing.TB, options ...Option) *Fixture {
	t.Helper()
	return start(t, checkpoint.Config{Name: "checkpoint-" + rand.Text(), Links: f.Links, NATS: f.NATS, DatabaseURL: f.DatabaseURL}, options)
}

func start(t testing.TB, cfg checkpoint.Config, options []Option) *Fixture {
	t.Helper()
	cfg.Log = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	for _, option := range options {
		option(&cfg)
	}
	if cfg.DatabaseURL == "" {
		cfg.DatabaseURL = postgrestest.URL(t)
	}
	cfg.Listener = cfg.Links.Listen(cfg.Name)

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		defer cancel()
		assert.NoError(t, checkpoint.Run(ctx, cfg))
	})
	stop := func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)

	conn, err := cfg.Links.Dial(cfg.Name)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	client := journal.New(conn)
	ready, giveUp := context.WithTimeout(ctx, 2*time.Minute)
	defer giveUp()
	_, err = client.Journal.ListExecutors(ready, new(checkpointv1.ListExecutorsRequest))
	require.NoError(t, err)
	return &Fixture{
		Conn: conn, Client: client, NATS: cfg.NATS, Links: cfg.Links, Address: cfg.Name, DatabaseURL: cfg.DatabaseURL, Stop: stop,
	}
}
