// Package sleep pauses in a way that a context or a notification can interrupt.
package sleep

import (
	"context"
	"time"
)

// For waits until d has passed, and returns false if ctx ends first.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// A Notifier wakes one waiter. It remembers a notification until that is received, and merges any that come meanwhile.
type Notifier chan struct{}

// NewNotifier returns one that has no notification.
func NewNotifier() Notifier { return make(Notifier, 1) }

// Notify never blocks.
func (n Notifier) Notify() {
	select {
	case n <- struct{}{}:
	default:
	}
}

// Wait returns on a notification or after d. It returns an error only if ctx ends first.
func (n Notifier) Wait(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-n:
	case <-time.After(d):
	}
	return nil
}
