// Package replica holds what all parts of an executor share: its configuration, workspaces and blobs, its
// shutdown, and the way that it reports errors.
package replica

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/telemetry"
	"github.com/piharness/pi-harness/internal/tools/slots"
	"github.com/piharness/pi-harness/internal/tools/tool"
	"github.com/piharness/pi-harness/services/executor/internal/hooks"
	"github.com/piharness/pi-harness/services/executor/internal/redact"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

const blobCacheBytes = 128 << 20

// Options are those of executor.Config that a replica needs.
type Options struct {
	Name, Address, Pool string
	DataDir             string
	Hidden              []string
	Harness             *config.Config
	Journal             *journal.Client
	Log                 *slog.Logger
	Tracing             *telemetry.Tracing
}

// Replica is one executor process.
type Replica struct {
	Options
	Workspaces *workspace.Manager
	Hooks      hooks.Set
	// Slots limits how many commands run at once.
	Slots *slots.Queue
	// AgentSlots does the same for ACP agents, whose calls of the harness's tools need Slots too.
	AgentSlots *slots.Queue
	// Draining ends when the replica stops taking new work, which Drain causes.
	Draining context.Context
	Drain    context.CancelFunc

	blobs  *snapshot.Cache
	masker tool.Masker
}

// New opens the data folder. The caller closes Workspaces.
func New(opts Options) (*Replica, error) {
	cfg := opts.Harness
	r := &Replica{
		Options: opts, Hooks: hooks.Set{Hooks: cfg.Hooks, Dir: cfg.Dir}, Slots: slots.New(cmp.Or(cfg.Sandbox.Slots, 4*runtime.NumCPU())),
		AgentSlots: slots.New(max(1, cfg.Sandbox.Slots/2)),
		blobs:      snapshot.NewCache(blobCacheBytes), masker: redact.NewMasker(cfg),
	}
	hidden := slices.Clone(opts.Hidden)
	if cfg.Dir != "" {
		hidden = append(hidden, cfg.Dir)
	}
	var err error
	r.Workspaces, err = workspace.NewManager(workspace.Options{
		Dir: opts.DataDir, Sandbox: cfg.Sandbox, Hidden: hidden, Blobs: r.Store, Log: opts.Log,
	})
	if err != nil {
		return nil, err
	}
	r.Draining, r.Drain = context.WithCancel(context.Background())
	return r, nil
}

// ConfigFolder returns a folder beside the operator's configuration file, or "" if there is no such file.
func (r *Replica) ConfigFolder(name string) string {
	if r.Harness.Dir == "" {
		return ""
	}
	return filepath.Join(r.Harness.Dir, name)
}

// Store returns a tenant's blobs, behind the replica's cache.
func (r *Replica) Store(tenant string) snapshot.Store {
	return r.blobs.Store(tenant, r.Journal.Blobs(tenant))
}

// UntilDrain returns a context for work that another executor can do again.
func (r *Replica) UntilDrain(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(r.Draining, cancel)
	return ctx, func() { stop(); cancel() }
}

// RecordingContext returns a context for recording what has happened. It outlasts any outage of the checkpoint service
// unless the executor is stopping too.
func (r *Replica) RecordingContext() (context.Context, func()) {
	const whileStopping = 10 * time.Second
	ctx, cancel := context.WithCancel(context.Background())
	stop := context.AfterFunc(r.Draining, func() { time.AfterFunc(whileStopping, cancel) })
	return ctx, func() { stop(); cancel() }
}
