// Package liveness decides which processes are alive.
//
// A process counts as dead when it leaves, when a new process registers under its name, or when it stops sending
// heartbeats. It also does when its newest Attend call drops, and either its port has closed or it does not reconnect
// within a grace period. Each replica measures missed heartbeats in checks that Postgres answered, never by the clock,
// so a database outage or a pause of the replica expires no process. A wrong verdict is safe, because epochs fence the
// process out; it only costs the work in flight.
package liveness

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	"github.com/piharness/pi-harness/services/checkpoint/internal/store"
)

const (
	reconnectGrace = 200 * time.Millisecond
	checkInterval  = 700 * time.Millisecond
	// silentChecks makes the wait about four seconds, or five or six missed heartbeats.
	silentChecks = 5
	// queryTimeout is how long Postgres may take and still count as reachable.
	queryTimeout = 2 * time.Second
)

var errStopping = status.Error(codes.Unavailable, "this checkpoint replica is stopping")

// Monitor is one replica's view of the fleet.
type Monitor struct {
	life   context.Context
	store  *store.Store
	nats   *nats.Conn
	log    *slog.Logger
	graces sync.WaitGroup
	// closing orders the start of a grace against the end of Run.
	closing sync.Mutex
}

// New returns a monitor that works until life ends. After that it declares no process dead.
func New(life context.Context, s *store.Store, nc *nats.Conn, log *slog.Logger) *Monitor {
	return &Monitor{life: life, store: s, nats: nc, log: log}
}

// Run ends silent processes.
func (m *Monitor) Run() {
	seen := map[string]lastHeartbeat{}
	for sleep.For(m.life, checkInterval) {
		seen = m.check(seen)
	}
	m.closing.Lock()
	defer m.closing.Unlock()
	m.graces.Wait()
}

type lastHeartbeat struct {
	beats  int64
	silent int
}

// check returns nothing when Postgres does not answer, which starts every count again.
func (m *Monitor) check(before map[string]lastHeartbeat) map[string]lastHeartbeat {
	ctx, cancel := context.WithTimeout(m.life, queryTimeout)
	defer cancel()
	beats, err := m.store.Beats(ctx)
	if err != nil {
		return nil
	}
	seen := make(map[string]lastHeartbeat, len(beats))
	for incarnation, count := range beats {
		now := lastHeartbeat{beats: count}
		if last, ok := before[incarnation]; ok && last.beats == count {
			now.silent = last.silent + 1
		}
		seen[incarnation] = now
		if now.silent >= silentChecks {
			if ended, _ := m.store.EndSilent(ctx, incarnation, count); ended {
				m.log.Warn("a process went silent; its work goes to others", "incarnation", incarnation)
			}
		}
	}
	return seen
}

// Attend serves one Attend call.
func (m *Monitor) Attend(stream checkpointv1.JournalService_AttendServer) error {
	ctx := stream.Context()
	requests, dropped := receive(stream)
	var request *checkpointv1.AttendRequest
	select {
	case request = <-requests:
	case <-dropped:
		return nil
	case <-m.life.Done():
		return errStopping
	}

	executorsChanged := sleep.NewNotifier()
	stop, err := bus.OnExecutors(m.nats, executorsChanged.Notify)
	if err != nil {
		return status.Error(codes.Unavailable, err.Error())
	}
	defer stop()
	process := request.Process
	connection, err := m.store.Register(ctx, process, request.Connection)
	if err != nil {
		return err
	}
	if process.Address != "" {
		bus.PublishExecutors(m.nats)
	}

	listening := findPort(ctx, process.Port)

	// A call that fails here must not be mistaken for the process's death, so it stays open through an outage.
	for {
		if request.Leave {
			if err := m.store.EndLeft(ctx, process.Incarnation); err != nil {
				return err
			}
			return stream.Send(&checkpointv1.AttendResponse{Expired: true})
		}
		draining := request.Process.GetDraining()
		if response := m.heartbeat(ctx, process.Incarnation, request.Process); response != nil {
			if draining && !process.Draining && process.Address != "" {
				process.Draining = true
				bus.PublishExecutors(m.nats)
			}
			if err := stream.Send(response); err == nil && response.Expired {
				return nil
			}
		}
		for waiting := true; waiting; {
			select {
			case request = <-requests:
				waiting = false
			case <-executorsChanged:
				if list, err := m.store.ListExecutors(ctx, nil); err == nil {
					_ = stream.Send(&checkpointv1.AttendResponse{Executors: list.Executors})
				}
			case <-dropped:
				m.startGrace(process, connection, listening)
				return nil
			case <-m.life.Done():
				return errStopping
			}
		}
	}
}

// receive passes on a call's requests, and closes dropped when there will be no more.
func receive(stream checkpointv1.JournalService_AttendServer) (<-chan *checkpointv1.AttendRequest, <-chan struct{}) {
	requests, dropped := make(chan *checkpointv1.AttendRequest), make(chan struct{})
	go func() {
		defer close(dropped)
		for {
			request, err := stream.Recv()
			if err != nil {
				return
			}
			select {
			case requests <- request:
			case <-stream.Context().Done():
				return
			}
		}
	}()
	return requests, dropped
}

func (m *Monitor) heartbeat(ctx context.Context, incarnation string, now *checkpointv1.Process) *checkpointv1.AttendResponse {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	response, _ := m.store.Heartbeat(ctx, &checkpointv1.Process{
		Incarnation: incarnation, Draining: now.GetDraining(), DiskFull: now.GetDiskFull(), FaultyTasks: now.GetFaultyTasks(),
	})
	return response
}

// startGrace ends the process unless it reconnects in time. If Postgres cannot be reached, missed heartbeats decide
// instead.
func (m *Monitor) startGrace(process *checkpointv1.Process, connection int64, listening *port) {
	m.closing.Lock()
	defer m.closing.Unlock()
	if m.life.Err() != nil {
		return
	}
	m.graces.Go(func() {
		ctx, cancel := context.WithTimeout(m.life, 2*queryTimeout)
		defer cancel()
		began, err := m.store.Now(ctx)
		if err != nil {
			return
		}
		listening.awaitClosed(reconnectGrace)
		if ended, _ := m.store.EndDropped(ctx, process.Incarnation, connection, began.Add(queryTimeout)); ended {
			m.log.Warn("a process's connection closed; its work goes to others", "process", process.Name, "incarnation", process.Incarnation)
		}
	})
}
