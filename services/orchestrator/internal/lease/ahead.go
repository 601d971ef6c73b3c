package lease

import "github.com/piharness/pi-harness/internal/platform/journal"

// An owner may ask a model while its last reply is still being committed, but never while the one before is.
// A crash then loses two requests at most.

// paidWrite records a model request. Its commit is nil until it is flushed.
type paidWrite struct{ commit *journal.Commit }

func (l *Lease) busy() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.newest != nil && !l.newest.Done()
}

// StayOneAhead returns once every model request but the newest is committed. If a commit that is still on its way is
// refused, the lease's context ends.
func (l *Lease) StayOneAhead() error {
	l.mu.Lock()
	var older *journal.Commit
	if paid := l.paid[0]; paid != nil {
		if paid.commit == nil {
			l.flush(l.ctx)
		}
		older = paid.commit
	}
	l.mu.Unlock()
	if older != nil {
		if _, err := older.Wait(l.ctx); err != nil {
			l.lose(err)
			return err
		}
	}
	if l.busy() {
		go func() { _, _ = l.Sync() }() // Sync ends the context with its error.
		return nil
	}
	_, err := l.Sync()
	return err
}
