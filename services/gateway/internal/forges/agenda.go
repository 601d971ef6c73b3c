package forges

import (
	"context"
	"sync"
	"time"

	"github.com/piharness/pi-harness/internal/platform/forge"
	"github.com/piharness/pi-harness/internal/platform/sleep"
)

// A chore is one thing for a watcher to do. At most one field is set, and with none it is a poll.
type chore struct {
	// read is an issue or a pull request to read again.
	read forge.Ref
	// These are keys of jobs: one whose task is to be steered, and one whose task is to be reported on.
	follow, report string
	// These select the pull requests to read again: by their head, or by their base.
	commit, branch string
}

// agenda holds each chore once, with the earliest time that was asked for. It is safe for concurrent use.
type agenda struct {
	mu      sync.Mutex
	due     map[chore]time.Time
	changed sleep.Notifier
}

func newAgenda() *agenda {
	return &agenda{due: map[chore]time.Time{}, changed: sleep.NewNotifier()}
}

// add schedules a chore. A delay below zero puts it ahead of those that are already due.
func (a *agenda) add(c chore, delay time.Duration) {
	at := time.Now().Add(delay)
	a.mu.Lock()
	if earlier, listed := a.due[c]; !listed || at.Before(earlier) {
		a.due[c] = at
	}
	a.mu.Unlock()
	a.changed.Notify()
}

// next waits for a chore to come due, and takes it off. It reports false once ctx ends.
func (a *agenda) next(ctx context.Context) (chore, bool) {
	for ctx.Err() == nil {
		first, wait := a.takeDue()
		if wait <= 0 {
			return first, true
		}
		_ = a.changed.Wait(ctx, wait) // The loop looks at ctx.
	}
	return chore{}, false
}

// takeDue removes the earliest chore if it is due, and otherwise says how long that will take.
func (a *agenda) takeDue() (first chore, wait time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	wait = time.Hour
	for c, at := range a.due {
		if at.Sub(now) < wait {
			first, wait = c, at.Sub(now)
		}
	}
	if wait <= 0 {
		delete(a.due, first)
	}
	return first, wait
}
