package lease

import (
	"sync"
	"time"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

const (
	// entrustedFor bounds how long a reply stays uncommitted when its carrier is slow to start, or has died.
	entrustedFor = 250 * time.Millisecond
	// maxEntrusted is the size past which the extra trip costs more than a commit.
	maxEntrusted = 256 << 10
)

// Entrust gives carry what is unsent, for another process to commit with a write of its own. Everything earlier is
// committed by then, and the append is nil if that is all there is. The lease sends the append too, unless carry soon
// reports it committed. Nothing may be written meanwhile.
func (l *Lease) Entrust(carry func(*checkpointv1.Append) (committed bool)) error {
	l.mu.Lock()
	if eventBytes(l.unsent) > maxEntrusted {
		l.flush(l.ctx)
	}
	write := l.take()
	l.mu.Unlock()
	if _, err := l.Sync(); err != nil {
		return err
	}
	if write == nil {
		carry(nil)
		return nil
	}
	send := sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.send(l.ctx, write)
	})
	impatience := time.AfterFunc(entrustedFor, send)
	committed := carry(write)
	if !impatience.Stop() || !committed {
		send()
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.paid[:])
	return nil
}
