// Package placement picks an executor for each request, and another when that one is lost.
//
// Every request names its snapshot, so any executor of the pool can serve it. Staying with one only keeps its files
// warm and lets a new orchestrator join a call that is still running.
package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/service"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/session"
)

const (
	// restartGrace covers an executor's restart, so that a task is not shown as waiting for so short a gap.
	restartGrace = 3 * time.Second
	// avoidFor is how long an unreachable executor is skipped. It is longer than a dead executor stays listed.
	avoidFor = time.Second
	pause    = 25 * time.Millisecond
)

// Fleet is the live executors, as one presence sees them.
type Fleet struct {
	links *service.Links

	mu        sync.RWMutex
	executors map[string]*executor
}

type executor struct {
	process  atomic.Pointer[checkpointv1.Process]
	conn     *grpc.ClientConn
	client   executorv1.ExecutorServiceClient
	failedAt atomic.Int64
	// listed ends when the executor is given up for dead, which is the only sign of one that froze.
	listed context.Context
	unlist context.CancelFunc
}

// Watch follows a presence's list of executors until ctx ends.
func Watch(ctx context.Context, links *service.Links, presence *journal.Presence) *Fleet {
	f := &Fleet{links: links, executors: map[string]*executor{}}
	f.update(presence.Executors())
	go func() {
		defer f.update(nil)
		for {
			select {
			case <-ctx.Done():
				return
			case <-presence.ExecutorsChanged():
				f.update(presence.Executors())
			}
		}
	}()
	return f
}

func (f *Fleet) update(processes []*checkpointv1.Process) {
	f.mu.Lock()
	defer f.mu.Unlock()
	old := f.executors
	f.executors = map[string]*executor{}
	for _, process := range processes {
		e := old[process.GetIncarnation()]
		delete(old, process.GetIncarnation())
		if e == nil {
			conn, err := f.links.DialExecutor(process.GetAddress())
			if err != nil {
				continue
			}
			e = &executor{conn: conn, client: executorv1.NewExecutorServiceClient(conn)}
			e.listed, e.unlist = context.WithCancel(context.Background())
		}
		e.process.Store(process)
		f.executors[process.GetIncarnation()] = e
	}
	for _, gone := range old {
		gone.unlist()
		_ = gone.conn.Close() // Its calls have just been cancelled.
	}
}

// Place says where a request should run.
type Place struct {
	Pool string
	// Key spreads streams over the pool, the same way on every orchestrator.
	Key string
	// Prefer is the name of the executor that has the files.
	Prefer string
	// faulty names the executors that have failed this request for a reason of their own.
	faulty []string
}

func (f *Fleet) inPool(pool string) []*executor {
	f.mu.RLock()
	defer f.mu.RUnlock()
	members := make([]*executor, 0, len(f.executors))
	for _, e := range f.executors {
		if cmp.Or(e.process.Load().GetPool(), "default") == cmp.Or(pool, "default") {
			members = append(members, e)
		}
	}
	return members
}

func (f *Fleet) pick(place Place) *executor {
	var best *executor
	var bestRank uint64
	for _, e := range f.inPool(place.Pool) {
		process := e.process.Load()
		if process.GetDraining() {
			continue
		}
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(process.GetName() + "\x00" + place.Key + process.GetName())) // A hash takes every write.
		rank := (hash.Sum64()*0x9e3779b97f4a7c15)>>3 | 1
		if process.GetName() == place.Prefer {
			rank |= 1 << 61
		}
		if !slices.Contains(place.faulty, process.GetName()) && !process.GetDiskFull() {
			rank |= 1 << 62
		}
		if time.Since(time.Unix(0, e.failedAt.Load())) > avoidFor {
			rank |= 1 << 63
		}
		if rank > bestRank {
			best, bestRank = e, rank
		}
	}
	return best
}

var errUnlisted = status.Error(codes.Unavailable, "the executor was given up for dead")

// Do makes a request of an executor, and names the one that answered. One that reports a fault of its own, such as a
// full disk, keeps its other work, and each of the others gets one try at the request.
func Do[Reply any](ctx context.Context, f *Fleet, place Place, request func(context.Context, executorv1.ExecutorServiceClient) (Reply, error)) (Reply, string, error) {
	for {
		reply, name, err := reach(ctx, f, place, request)
		if err == nil || failure.Of(err).Reason != failure.ExecutorFault {
			return reply, name, err
		}
		place.faulty = append(place.faulty, name)
		if next := f.pick(place); next == nil || slices.Contains(place.faulty, next.process.Load().GetName()) {
			return reply, name, err
		}
	}
}

// Executor has the methods that Ask takes, such as Executor.Merge.
type Executor = executorv1.ExecutorServiceClient

// Ask is Do for one call of one method.
func Ask[Request, Reply any](ctx context.Context, f *Fleet, place Place,
	method func(Executor, context.Context, Request, ...grpc.CallOption) (Reply, error), request Request,
) (Reply, error) {
	reply, _, err := Do(ctx, f, place, func(ctx context.Context, e Executor) (Reply, error) { return method(e, ctx, request) })
	return reply, err
}

// unreachable tells an executor that is gone or going from one that is alive and says why a request failed.
func unreachable(err error) bool {
	return status.Code(err) == codes.Unavailable && failure.Of(err).Reason == failure.Unavailable
}

// reach returns the first answer of an executor. If one is lost it goes to another at once. When a second dies, or one
// does and none is left, it fails with machine.ExecutorLost: the request may be the cause.
func reach[Reply any](ctx context.Context, f *Fleet, place Place, request func(context.Context, executorv1.ExecutorServiceClient) (Reply, error)) (reply Reply, name string, err error) {
	lost := map[*executor]bool{}
	var since time.Time
	for {
		began := time.Now()
		if e := f.pick(place); e != nil {
			reply, err = request(ctx, e.client)
			if err != nil && ctx.Err() == nil && e.listed.Err() != nil {
				err = errUnlisted
			}
			if !unreachable(err) || ctx.Err() != nil {
				return reply, e.process.Load().GetName(), err
			}
			e.failedAt.Store(time.Now().UnixNano())
			if !lost[e] && countDead(lost) > 0 {
				e.awaitLiveness(ctx)
			}
			lost[e] = true
		}
		if since.IsZero() || time.Since(began) > restartGrace {
			since = time.Now()
		}
		switch deaths, tooLong := countDead(lost), time.Since(since) > restartGrace; {
		case deaths > 1 || deaths == 1 && tooLong:
			return reply, "", failure.New(failure.Transient, machine.ExecutorLost, "an executor died while it had the request")
		case tooLong:
			return reply, "", noExecutor(place.Pool, err)
		}
		if !sleep.For(ctx, pause) {
			return reply, "", context.Cause(ctx)
		}
	}
}

// awaitLiveness gives the checkpoint service time to say whether an executor that failed has died.
func (e *executor) awaitLiveness(ctx context.Context) {
	select {
	case <-e.listed.Done():
	case <-ctx.Done():
	case <-time.After(avoidFor):
	}
}

func countDead(tried map[*executor]bool) int {
	dead := 0
	for e := range tried {
		if e.listed.Err() != nil {
			dead++
		}
	}
	return dead
}

func noExecutor(pool string, last error) error {
	message := "no executor is running"
	if pool != "" {
		message = fmt.Sprintf("no executor of the pool %q is running", pool)
	}
	if last != nil {
		message += " and able to work: " + status.Convert(last).Message()
	}
	return &failure.Error{Class: failure.Transient, Reason: session.NoExecutor, Message: message}
}

// Release returns once the caller's processes are gone from every executor of the pool, or that executor is.
func (f *Fleet) Release(ctx context.Context, pool string, caller *executorv1.Caller) error {
	members := f.inPool(pool)
	errs := make([]error, len(members))
	var all sync.WaitGroup
	for i, e := range members {
		all.Go(func() {
			for errs[i] = e.release(ctx, caller); status.Code(errs[i]) == codes.Unavailable && sleep.For(ctx, pause); {
				errs[i] = e.release(ctx, caller)
			}
		})
	}
	all.Wait()
	return errors.Join(errs...)
}

// Tidy tells the executor that has a session's files that they are no longer needed. Otherwise it drops them after an
// idle timeout.
func (f *Fleet) Tidy(ctx context.Context, place Place, caller *executorv1.Caller) {
	ctx, cancel := context.WithTimeout(ctx, restartGrace)
	defer cancel()
	if e := f.pick(place); e != nil {
		_ = e.release(ctx, caller)
	}
}

func (e *executor) release(ctx context.Context, caller *executorv1.Caller) error {
	_, err := e.client.Release(ctx, &executorv1.ReleaseRequest{Caller: caller})
	if e.listed.Err() != nil {
		return nil
	}
	return err
}
