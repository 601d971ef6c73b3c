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
	// revisit is an open pull request that is not known to have changed.
	revisit forge.Ref
	// These are keys of jobs: one whose task is to be steered, and one whose task is to be reported on.
	follow, report string
	// These select the pull requests to read again: by their head, or by their base.
	commit, branch string
}

// revisitsYield is how long a revisit lets other chores go first. Each poll brings one for every open pull request.
const revisitsYield = 5 * time.Minute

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

// takeDue removes the first of the chores that are due. If none is, it says how long that will take.
func (a *agenda) takeDue() (first chore, wait time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	wait = time.Hour
	var earliest time.Time
	for c, at := range a.due {
		wait = min(wait, at.Sub(now))
		if at.After(now) {
			continue
		}
		if c.revisit.Pull {
			at = at.Add(revisitsYield)
		}
		if earliest.IsZero() || at.Before(earliest) {
			first, earliest = c, at
		}
	}
	if wait <= 0 {
		delete(a.due, first)
	}
	return first, wait
}
