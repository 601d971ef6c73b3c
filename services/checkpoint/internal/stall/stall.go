// Package stall finds the faults that hold tasks up and that no task's journal can record: Postgres, the bucket or NATS
// being away or out of room, work that no orchestrator takes or can run, and executors' full disks.
package stall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/nats-io/nats.go"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/checkpoint/internal/store"
)

const (
	interval = 1500 * time.Millisecond
	// probeTimeout is how long Postgres or NATS may take and still count as answering.
	probeTimeout = 2 * time.Second
	// queueWaitLimit is far longer than the milliseconds in which an orchestrator with a free slot takes work.
	queueWaitLimit = 10 * time.Second
)

// The parts that can stall, in the order in which their stalls are listed.
const (
	database = iota
	bucket
	queue
	orchestrators
	drivers
	executors
	parts
)

// findings has each part's stall, or nil.
type findings [parts]*checkpointv1.FleetStall

// Watcher is one replica's view of what is stalled.
type Watcher struct {
	Store *store.Store
	NATS  *nats.Conn
	Log   *slog.Logger
	// DatabaseFault, if set, returns what is known to be wrong with the database from outside it.
	DatabaseFault func() error

	reported atomic.Pointer[findings]
}

// Stalls returns the stalls that were found last. It asks nothing of Postgres or NATS.
func (w *Watcher) Stalls() (stalls []*checkpointv1.FleetStall) {
	for _, stall := range cmp.Or(w.reported.Load(), new(findings)) {
		if stall != nil {
			stalls = append(stalls, stall)
		}
	}
	return stalls
}

// Run looks for stalls until ctx ends. It reports one that it finds twice in a row, so a quick restart shows as none.
func (w *Watcher) Run(ctx context.Context) {
	var before, logged findings
	for sleep.For(ctx, interval) {
		found := w.look(ctx)
		if ctx.Err() != nil {
			return
		}
		var lasting findings
		for part := range parts {
			if before[part] != nil {
				lasting[part] = found[part]
			}
			w.logChange(logged[part].GetStall(), lasting[part].GetStall())
		}
		w.reported.Store(&lasting)
		before, logged = found, lasting
	}
}

func (w *Watcher) logChange(before, now *harnessv1.Stall) {
	switch {
	case now.GetMessage() == before.GetMessage():
	case now == nil:
		w.Log.Info("a stall is over", "cause", before.GetMessage())
	default:
		w.Log.Error("tasks are stalled", "cause", now.GetMessage(), "detail", now.GetDetail())
	}
}

func (w *Watcher) look(ctx context.Context) (found findings) {
	probe, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	fleet, err := w.Store.Fleet(probe, queueWaitLimit)
	if w.DatabaseFault != nil {
		err = cmp.Or(w.DatabaseFault(), err)
	}
	found[database] = databaseStall(cmp.Or(err, w.Store.WriteFailure()))
	found[bucket] = bucketStall(w.Store.BucketFailure())
	found[queue] = w.queueStall(ctx)
	if found[database] == nil && found[queue] == nil {
		// Either of those leaves work untaken, and is the cause to name.
		found[orchestrators] = orchestratorStall(fleet)
	}
	found[drivers] = driverStall(fleet)
	found[executors] = executorStall(fleet)
	return found
}

func total(message string, cause error) *checkpointv1.FleetStall {
	stall := &harnessv1.Stall{Message: message, Total: true}
	if cause != nil {
		stall.Detail = strings.ToValidUTF8(cause.Error(), "?")
	}
	return &checkpointv1.FleetStall{Stall: stall}
}

func databaseStall(err error) *checkpointv1.FleetStall {
	var code string
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		code = refusal.Code
	}
	switch {
	case err == nil:
		return nil
	case code == "53100" || errors.Is(err, syscall.ENOSPC):
		return total("the database's disk is full: free some space on it, and tasks go on by themselves", err)
	case code == "25006":
		return total("Postgres is read-only, as a standby is, or a hosted database whose disk is full: make it writable", err)
	case code == "53300":
		return total("Postgres has no connection to spare: raise its max_connections", err)
	case strings.HasPrefix(code, "28"):
		return total("Postgres refuses the checkpoint service's password: correct PI_HARNESS_DATABASE_URL", err)
	case errors.Is(err, store.ErrWritesHang):
		return total("Postgres is not finishing writes: check its disk, its locks and any synchronous standby", err)
	}
	return total("Postgres is not answering: check that it is running and can be reached", err)
}

func bucketStall(err error) *checkpointv1.FleetStall {
	if err == nil {
		return nil
	}
	return &checkpointv1.FleetStall{Stall: &harnessv1.Stall{
		Message: "the bucket is failing, so tasks that need a large file wait: check that it can be reached, and that it takes the key",
		Detail:  strings.ToValidUTF8(err.Error(), "?"),
	}}
}

func (w *Watcher) queueStall(ctx context.Context) *checkpointv1.FleetStall {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err := bus.OldestWork(ctx, w.NATS)
	if err == nil && w.Store.RepublishedWithin(2*interval) {
		err = bus.ProbeQueue(ctx, w.NATS)
	}
	switch {
	case err == nil:
		return nil
	case !w.NATS.IsConnected():
		return total("NATS cannot be reached: check that it is running, and that it takes the services' credentials", err)
	}
	return total("NATS cannot store work: check that JetStream is on, and that its disk and memory are not full", err)
}

func orchestratorStall(fleet store.Fleet) *checkpointv1.FleetStall {
	switch {
	case len(fleet.OverdueTasks) == 0:
		return nil
	case fleet.Orchestrators == 0:
		return total("no orchestrator is running: start one", nil)
	}
	return &checkpointv1.FleetStall{
		TaskIds: fleet.OverdueTasks,
		Stall:   &harnessv1.Stall{Message: "the orchestrators are not taking new work: their slots are all in use, or they cannot reach NATS"},
	}
}

func driverStall(fleet store.Fleet) *checkpointv1.FleetStall {
	if len(fleet.FaultyTasks) == 0 {
		return nil
	}
	return &checkpointv1.FleetStall{TaskIds: fleet.FaultyTasks, Stall: &harnessv1.Stall{
		Message: "an orchestrator met an internal error in a task, and will try it again: its log has the cause, and the task can be cancelled",
		Detail:  "task " + fleet.FaultyTasks[0],
	}}
}

func executorStall(fleet store.Fleet) *checkpointv1.FleetStall {
	full := len(fleet.FullExecutors)
	if full == 0 {
		return nil
	}
	return &checkpointv1.FleetStall{Stall: &harnessv1.Stall{
		Message: fmt.Sprintf("the disk is full on %d of %d executors: free some space there", full, fleet.Executors),
		Detail:  strings.Join(fleet.FullExecutors, ", "),
		Total:   full == fleet.Executors,
	}}
}
