package server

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
)

const (
	// Longer than a model thinks, so that a live session keeps its scratch files and services.
	idleWithFiles = 30 * time.Minute
	// A released attachment is kept only to refuse late requests from older epochs.
	idleWithoutFiles = time.Minute
	// A sandbox holds megabytes and takes milliseconds to start, so one that waits for a slow model is not kept.
	idleWithSandbox = 5 * time.Second
)

// incarnation is one life of the executor in the checkpoint service's eyes. Nothing survives its end.
type incarnation struct {
	*Server
	id string
	// started holds the external calls that were claimed here and have no recorded result. The ledger would grant
	// such a claim again, since it cannot tell a repeated claim from a retried one.
	started sync.Map

	mu          sync.Mutex
	attachments map[streamKey]*attachment
	ended       bool
	dropping    sync.WaitGroup
}

type streamKey struct{ tenant, task, stream string }

func newIncarnation(s *Server, id string) *incarnation {
	return &incarnation{Server: s, id: id, attachments: map[streamKey]*attachment{}}
}

// attach returns the caller's attachment, locked and raised to the caller's epoch.
func (s *Server) attach(ctx context.Context, caller *executorv1.Caller) (*attachment, error) {
	if caller.GetTaskId() == "" || caller.GetStream() == "" {
		return nil, status.Error(codes.InvalidArgument, "the caller names no task and stream")
	}
	life, err := s.incarnation(ctx)
	if err != nil {
		return nil, err
	}
	life.mu.Lock()
	defer life.mu.Unlock()
	if life.ended {
		return nil, errGoing
	}
	key := streamKey{caller.Tenant, caller.TaskId, caller.Stream}
	a := life.attachments[key]
	if a == nil {
		a = &attachment{masker: newMasker(s.Harness), incarnation: life, turn: semaphore.NewWeighted(alone)}
		life.attachments[key] = a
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

func (life *incarnation) dropIdle(now time.Time) {
	life.mu.Lock()
	defer life.mu.Unlock()
	for key, a := range life.attachments {
		if a.isIdle(now) {
			life.drop(key, a)
		} else if a.shouldRest(now) {
			life.dropping.Go(a.rest)
		}
	}
}

func (life *incarnation) drop(key streamKey, a *attachment) {
	delete(life.attachments, key)
	attachmentsHeld.Dec()
	a.mu.Lock()
	release := a.beginRelease(errExpired)
	a.mu.Unlock()
	life.dropping.Go(release)
}

// end kills everything, and returns once it is gone.
func (life *incarnation) end() {
	life.mu.Lock()
	life.ended = true
	for key, a := range life.attachments {
		life.drop(key, a)
	}
	life.mu.Unlock()
	life.dropping.Wait()
}

func (life *incarnation) waitForCalls() {
	life.mu.Lock()
	attachments := slices.Collect(maps.Values(life.attachments))
	life.mu.Unlock()
	for _, a := range attachments {
		a.mu.Lock()
		running := slices.Clone(a.running)
		a.mu.Unlock()
		for _, c := range running {
			<-c.done
		}
	}
}
