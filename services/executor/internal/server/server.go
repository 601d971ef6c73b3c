// Package server implements ExecutorService. It keeps the executor registered, and passes each RPC to the package
// that does the work: calls, prompt, source or verification.
package server

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/piharness/pi-harness/internal/platform/disk"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/calls"
	"github.com/piharness/pi-harness/services/executor/internal/ledger"
	"github.com/piharness/pi-harness/services/executor/internal/prompt"
	"github.com/piharness/pi-harness/services/executor/internal/replica"
	"github.com/piharness/pi-harness/services/executor/internal/source"
	"github.com/piharness/pi-harness/services/executor/internal/toolset"
	"github.com/piharness/pi-harness/services/executor/internal/verification"
)

const sweepEvery = 5 * time.Second

// Server is an executor. It answers while Run runs.
type Server struct {
	executorv1.UnimplementedExecutorServiceServer

	replica      *replica.Replica
	toolset      *toolset.Set
	prompts      *prompt.Builder
	source       *source.Service
	verification *verification.Service

	current atomic.Pointer[incarnation]
	// registered is closed once current has been set for the first time.
	registered chan struct{}
}

// incarnation is one registration with the checkpoint service. If it expires, its calls end and a new one begins.
type incarnation struct {
	ledger *ledger.Client
	calls  *calls.Dispatcher
}

// New opens the data folder, and checks the operator's configuration.
func New(opts replica.Options) (*Server, error) {
	r, err := replica.New(opts)
	if err != nil {
		return nil, err
	}
	offered, err := toolset.New(r)
	if err != nil {
		return nil, errors.Join(err, r.Workspaces.Close())
	}
	return &Server{
		replica: r, toolset: offered, prompts: prompt.New(r, offered), source: source.New(r),
		verification: verification.New(r), registered: make(chan struct{}),
	}, nil
}

// Run keeps the executor registered until ctx ends, and then drains it.
func (s *Server) Run(ctx context.Context) (err error) {
	defer func() {
		s.replica.Drain()
		s.toolset.Close()
		err = errors.Join(err, s.replica.Workspaces.Close())
	}()
	for ctx.Err() == nil {
		if err := s.runIncarnation(ctx); err != nil {
			return err
		}
	}
	return nil
}

// runIncarnation runs one incarnation, until it expires or ctx ends.
func (s *Server) runIncarnation(ctx context.Context) error {
	presence, err := s.replica.Journal.Attend(ctx, &checkpointv1.Process{
		Name: s.replica.Name, Address: s.replica.Address, Pool: s.replica.Pool, Sandbox: string(s.replica.Workspaces.Tier()),
	}, nil)
	if err != nil && ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	record := ledger.New(s.replica, presence.Incarnation())
	life := &incarnation{ledger: record, calls: calls.New(s.replica, s.toolset, s.prompts, record)}
	if s.current.Swap(life) == nil {
		close(s.registered)
	}
	s.replica.Log.Info("the executor is registered", "incarnation", record.Incarnation, "sandbox", s.replica.Workspaces.Tier())

	sweep := time.NewTicker(sweepEvery)
	defer sweep.Stop()
	stopping, drained := ctx.Done(), make(chan struct{})
	for {
		select {
		case now := <-sweep.C:
			life.calls.DropIdle(now)
			presence.ReportDisk(disk.IsFull(s.replica.DataDir))
		case <-presence.Expired():
			s.replica.Log.Warn("the executor was given up for dead, and ends all that it was running", "incarnation", record.Incarnation)
			life.calls.End()
			return nil
		case <-stopping:
			stopping = nil
			presence.Drain()
			s.replica.Drain()
			go func() {
				defer close(drained)
				life.calls.Wait()
				record.Wait()
			}()
		case <-drained:
			life.calls.End()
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
	case <-s.replica.Draining.Done():
	}
	return nil, replica.ErrUnavailable
}
