// Package server implements ExecutorService.
//
// A Server lives one incarnation at a time. An incarnation holds an attachment for each stream that calls it,
// an attachment holds a workspace and the calls on it, and a call passes through judge.go, then transact.go
// or, if it is external, ledger.go.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/platform/disk"
	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/telemetry"
	"github.com/piharness/pi-harness/internal/tools/breaker"
	"github.com/piharness/pi-harness/internal/tools/contract"
	"github.com/piharness/pi-harness/internal/tools/policy"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	"github.com/piharness/pi-harness/internal/tools/skill"
	"github.com/piharness/pi-harness/internal/tools/slots"
	"github.com/piharness/pi-harness/internal/tools/tool"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/hooks"
	"github.com/piharness/pi-harness/services/executor/internal/mcptools"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
	"github.com/piharness/pi-harness/services/executor/internal/verify"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

const (
	blobCacheBytes = 128 << 20
	sweepEvery     = 5 * time.Second
)

var errGoing = status.Error(codes.Unavailable, "this executor is starting or stopping")

// Options are those of executor.Config that the server needs.
type Options struct {
	Name, Address, Pool string
	DataDir             string
	Hidden              []string
	Harness             *config.Config
	Journal             *journal.Client
	Log                 *slog.Logger
	Tracing             *telemetry.Tracing
}

// Server is an executor. It answers while Run runs.
type Server struct {
	executorv1.UnimplementedExecutorServiceServer
	Options

	workspaces *workspace.Manager
	blobs      *snapshot.Cache
	slots      *slots.Queue
	tools      *tools.Registry
	mcp        []*mcptools.Server
	rules      []policy.Rule
	contracts  contract.Set
	hooks      hooks.Set
	skills     []skill.Skill
	masker     tool.Masker
	circuits   breaker.Set[circuit]

	descriptions memo[description]
	inspections  memo[*executorv1.InspectResponse]
	suites       memo[verify.Runs]
	trials       memo[struct{}]
	checking     checking

	current atomic.Pointer[incarnation]
	// registered is closed once current has been set for the first time.
	registered chan struct{}
	draining   context.Context
	drain      context.CancelFunc
}

// circuit names what a breaker guards. One tenant's failures stop nothing for another.
type circuit struct{ tenant, name string }

// New checks the operator's tools, rules and contracts.
func New(opts Options) (_ *Server, err error) {
	cfg := opts.Harness
	s := &Server{
		Options: opts, blobs: snapshot.NewCache(blobCacheBytes), slots: slots.New(cmp.Or(cfg.Sandbox.Slots, 4*runtime.NumCPU())),
		mcp: mcptools.New(cfg, opts.Log, newMasker(cfg)), hooks: hooks.Set{Hooks: cfg.Hooks, Dir: cfg.Dir}, masker: newMasker(cfg),
		registered: make(chan struct{}),
	}
	s.draining, s.drain = context.WithCancel(context.Background())
	for _, source := range cfg.Policy.Rules {
		rule, err := policy.CompileRule(source.When, source.Action, source.Reason)
		if err != nil {
			return nil, fmt.Errorf("policy: %w", err)
		}
		s.rules = append(s.rules, rule)
	}
	var contractsDir, skillsDir string
	hidden := slices.Clone(opts.Hidden)
	if cfg.Dir != "" {
		contractsDir, skillsDir, hidden = filepath.Join(cfg.Dir, "contracts"), filepath.Join(cfg.Dir, "skills"), append(hidden, cfg.Dir)
		if s.skills, err = skill.Discover(os.DirFS(skillsDir), "."); err != nil {
			opts.Log.Warn("some skills are left out", "folder", skillsDir, "error", err)
		}
	}
	if s.contracts, err = contract.Load(contractsDir); err != nil {
		return nil, err
	}
	s.workspaces, err = workspace.NewManager(workspace.Options{
		Dir: opts.DataDir, Sandbox: cfg.Sandbox, Hidden: hidden, Blobs: s.store, Log: opts.Log,
	})
	if err != nil {
		return nil, err
	}
	tier := s.workspaces.Tier()
	unconfined := tier == sandbox.None || cfg.Sandbox.SharedNetwork && tier != sandbox.Namespaces
	if s.tools, err = tools.New(cfg, skillsDir, unconfined); err != nil {
		return nil, errors.Join(err, s.workspaces.Close())
	}
	return s, nil
}

func (s *Server) store(tenant string) snapshot.Store {
	return s.blobs.Store(tenant, s.Journal.Blobs(tenant))
}

// Run keeps the executor registered until ctx ends, and then drains it.
func (s *Server) Run(ctx context.Context) (err error) {
	defer func() {
		s.drain()
		for _, server := range s.mcp {
			server.Close()
		}
		err = errors.Join(err, s.workspaces.Close())
	}()
	for ctx.Err() == nil {
		if err := s.live(ctx); err != nil {
			return err
		}
	}
	return nil
}

// live runs one incarnation, until it expires or ctx ends.
func (s *Server) live(ctx context.Context) error {
	presence, err := s.Journal.Attend(ctx, &checkpointv1.Process{
		Name: s.Name, Address: s.Address, Pool: s.Pool, Sandbox: string(s.workspaces.Tier()),
	}, nil)
	if err != nil && ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	life := newIncarnation(s, presence.Incarnation())
	if s.current.Swap(life) == nil {
		close(s.registered)
	}
	s.Log.Info("the executor is registered", "incarnation", life.id, "sandbox", s.workspaces.Tier())

	sweep := time.NewTicker(sweepEvery)
	defer sweep.Stop()
	stopping, drained := ctx.Done(), make(chan struct{})
	for {
		select {
		case now := <-sweep.C:
			life.dropIdle(now)
			presence.ReportDisk(disk.IsFull(s.DataDir))
		case <-presence.Expired():
			s.Log.Warn("the executor was given up for dead, and ends all that it was running", "incarnation", life.id)
			life.end()
			return nil
		case <-stopping:
			stopping = nil
			presence.Drain()
			s.drain()
			go func() {
				defer close(drained)
				life.waitForCalls()
			}()
		case <-drained:
			life.end()
			presence.Leave()
			return nil
		}
	}
}

// incarnation waits out the moment between being listed as an executor and knowing it.
func (s *Server) incarnation(ctx context.Context) (*incarnation, error) {
	if life := s.current.Load(); life != nil {
		return life, nil
	}
	select {
	case <-s.registered:
		return s.current.Load(), nil
	case <-ctx.Done():
	case <-s.draining.Done():
	}
	return nil, errGoing
}

// untilDrain returns a context for work that another executor can do again.
func (s *Server) untilDrain(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.draining, cancel)
	return ctx, func() { stop(); cancel() }
}

// patiently returns a context for recording what has happened. It outlasts any outage of the checkpoint service
// unless the executor is stopping too.
func (s *Server) patiently() (context.Context, func()) {
	const whileStopping = 10 * time.Second
	ctx, cancel := context.WithCancel(context.Background())
	stop := context.AfterFunc(s.draining, func() { time.AfterFunc(whileStopping, cancel) })
	return ctx, func() { stop(); cancel() }
}
