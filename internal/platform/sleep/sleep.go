// Package sleep pauses in a way that a context can interrupt.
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
