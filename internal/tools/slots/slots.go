// Package slots bounds how many commands run at once, and queues the rest by priority and then by arrival.
package slots

import (
	"context"
	"slices"
	"sort"
	"sync"
)

// Queue hands out a fixed number of slots.
type Queue struct {
	mu      sync.Mutex
	free    int
	waiting []*waiter
}

type waiter struct {
	priority int32
	granted  chan struct{}
}

// New returns a queue with n slots.
func New(n int) *Queue { return &Queue{free: n} }

// Acquire waits for a slot. Higher priorities go first. Calling release again does nothing.
func (q *Queue) Acquire(ctx context.Context, priority int32) (release func(), err error) {
	release = sync.OnceFunc(q.release)
	q.mu.Lock()
	if q.free > 0 {
		q.free--
		q.mu.Unlock()
		return release, nil
	}
	w := &waiter{priority: priority, granted: make(chan struct{})}
	at := sort.Search(len(q.waiting), func(i int) bool { return q.waiting[i].priority < priority })
	q.waiting = slices.Insert(q.waiting, at, w)
	q.mu.Unlock()

	select {
	case <-w.granted:
		return release, nil
	case <-ctx.Done():
	}
	q.mu.Lock()
	at = slices.Index(q.waiting, w)
	if at >= 0 {
		q.waiting = slices.Delete(q.waiting, at, at+1)
	}
	q.mu.Unlock()
	if at < 0 {
		release()
	}
	return nil, ctx.Err()
}

// Waiting returns how many are queued.
func (q *Queue) Waiting() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting)
}

func (q *Queue) release() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		q.free++
		return
	}
	close(q.waiting[0].granted)
	q.waiting = q.waiting[1:]
}
