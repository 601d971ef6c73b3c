// Package executor is the service that holds workspaces and runs tools in them.
//
// Its disk is a cache: every call names the snapshot that it starts from, and any replica can serve it.
package executor

import (
	"cmp"
	"context"
	"log/slog"
	"net"

	"golang.org/x/sync/errgroup"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/service"
	"github.com/piharness/pi-harness/internal/platform/telemetry"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/replica"
	"github.com/piharness/pi-harness/services/executor/internal/server"
)

// Config is what an executor needs.
type Config struct {
	// Name is stable across restarts, and unique among replicas.
	Name     string
	Harness  *config.Config
	Log      *slog.Logger
	Tracing  *telemetry.Tracing
	Listener net.Listener
	Links    *service.Links
	// Checkpoint is the checkpoint service's address.
	Checkpoint string

	// Address is where orchestrators reach this replica. The default is the listener's.
	Address string
	Pool    string
	// DataDir holds workspaces and caches.
	DataDir string
	// Hidden lists more folders that commands must never see.
	Hidden []string
}

// Run serves until ctx ends. It then takes no new work, lets external calls finish, and leaves.
func Run(ctx context.Context, cfg Config) error {
	defer func() { _ = cfg.Listener.Close() }()
	conn, err := cfg.Links.Dial(cfg.Checkpoint)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	s, err := server.New(replica.Options{
		Name: cfg.Name, Address: cmp.Or(cfg.Address, cfg.Listener.Addr().String()), Pool: cfg.Pool,
		DataDir: cfg.DataDir, Hidden: cfg.Hidden, Harness: cfg.Harness, Journal: journal.New(conn),
		Log: cmp.Or(cfg.Log, slog.Default()), Tracing: cfg.Tracing,
	})
	if err != nil {
		return err
	}
	rpc := cfg.Links.NewServer()
	executorv1.RegisterExecutorServiceServer(rpc, s)

	// The port stays open through the drain, so that the results of the last calls can be collected.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return service.Serve(serving, cfg.Listener, rpc) })
	group.Go(func() error {
		defer stopServing()
		return s.Run(ctx)
	})
	return group.Wait()
}
