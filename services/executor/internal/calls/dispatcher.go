// Package calls runs tool calls.
//
// A Dispatcher holds an attachment for each stream that calls it, and an attachment holds a workspace and the calls
// on it. A call is checked in authorize.go. It then runs in transact.go or, if it has outside effects, in external.go.
package calls

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/ledger"
	"github.com/piharness/pi-harness/services/executor/internal/prompt"
	"github.com/piharness/pi-harness/services/executor/internal/redact"
	"github.com/piharness/pi-harness/services/executor/internal/replica"
	"github.com/piharness/pi-harness/services/executor/internal/toolset"
)

const (
	// Longer than a model thinks, so that a live session keeps its scratch files and services.
	idleWithFiles = 30 * time.Minute
	// A released attachment is kept only to refuse late requests from older epochs.
	idleWithoutFiles = time.Minute
	// A sandbox holds megabytes and takes milliseconds to start, so one that waits for a slow model is not kept.
	idleWithSandbox = 5 * time.Second
)

// Dispatcher runs the calls of one incarnation of the executor. Nothing survives its End.
type Dispatcher struct {
	replica *replica.Replica
	toolset *toolset.Set
	prompts *prompt.Builder
	ledger  *ledger.Client

	mu          sync.Mutex
	attachments map[streamKey]*attachment
	ended       bool
	dropping    sync.WaitGroup
}

type streamKey struct{ tenant, task, stream string }

// New returns a dispatcher that has no attachments yet.
func New(r *replica.Replica, offered *toolset.Set, prompts *prompt.Builder, record *ledger.Client) *Dispatcher {
	return &Dispatcher{replica: r, toolset: offered, prompts: prompts, ledger: record, attachments: map[streamKey]*attachment{}}
}

// attach returns the caller's attachment, locked and raised to the caller's epoch.
func (d *Dispatcher) attach(caller *executorv1.Caller) (*attachment, error) {
	if caller.GetTaskId() == "" || caller.GetStream() == "" {
		return nil, status.Error(codes.InvalidArgument, "the caller names no task and stream")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ended {
		return nil, replica.ErrUnavailable
	}
	key := streamKey{caller.Tenant, caller.TaskId, caller.Stream}
	a := d.attachments[key]
	if a == nil {
		a = &attachment{
			replica: d.replica, toolset: d.toolset, prompts: d.prompts, ledger: d.ledger,
			masker: redact.NewMasker(d.replica.Harness), filesLock: semaphore.NewWeighted(exclusive),
		}
		d.attachments[key] = a
		attachmentsHeld.Inc()
	}
	a.mu.Lock()
	if caller.Epoch < a.epoch {
		defer a.mu.Unlock()
		return nil, status.Errorf(codes.Aborted, "epoch %d is stale: %s is at %d", caller.Epoch, caller.Stream, a.epoch)
	}
	a.epoch, a.lastUsed = caller.Epoch, time.Now()
	return a, nil
}

// Lock refuses a stale caller, and keeps the stream's calls away from its files until unlock is called.
func (d *Dispatcher) Lock(ctx context.Context, caller *executorv1.Caller) (unlock func(), err error) {
	a, err := d.attach(caller)
	if err != nil {
		return nil, err
	}
	a.mu.Unlock()
	ctx, done := d.replica.UntilDrain(ctx)
	defer done()
	if err := a.filesLock.Acquire(ctx, exclusive); err != nil {
		return nil, d.replica.Status(ctx, err)
	}
	return func() { a.filesLock.Release(exclusive) }, nil
}

// DropIdle frees the sandboxes and workspaces that have not been used for a while.
func (d *Dispatcher) DropIdle(now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for key, a := range d.attachments {
		if a.isIdle(now) {
			d.drop(key, a)
		} else if a.shouldSuspend(now) {
			d.dropping.Go(a.suspend)
		}
	}
}

func (d *Dispatcher) drop(key streamKey, a *attachment) {
	delete(d.attachments, key)
	attachmentsHeld.Dec()
	a.mu.Lock()
	release := a.beginRelease(replica.ErrExpired)
	a.mu.Unlock()
	d.dropping.Go(release)
}

// End kills everything, and returns once it is gone.
func (d *Dispatcher) End() {
	d.mu.Lock()
	d.ended = true
	for key, a := range d.attachments {
		d.drop(key, a)
	}
	d.mu.Unlock()
	d.dropping.Wait()
}

// Wait returns once the calls that are running now have ended.
func (d *Dispatcher) Wait() {
	d.mu.Lock()
	attachments := slices.Collect(maps.Values(d.attachments))
	d.mu.Unlock()
	for _, a := range attachments {
		a.mu.Lock()
		running := slices.Clone(a.running)
		a.mu.Unlock()
		for _, c := range running {
			<-c.done
		}
	}
}
