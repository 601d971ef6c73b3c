package model

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/piharness/pi-harness/internal/platform/sleep"
)

// longestPause bounds how long a request waits inside Ask for a provider's backoff. A longer wait
// goes back to the caller, which can park its task.
const longestPause = 10 * time.Second

// A gate bounds the requests in flight to one provider and makes them back off together.
type gate struct {
	slots *semaphore.Weighted

	mu    sync.Mutex
	until time.Time
	// Long limits are usually per model, and must not shut out a fallback at the same provider.
	modelUntil map[string]time.Time
}

func newGate(concurrency int) *gate {
	return &gate{slots: semaphore.NewWeighted(int64(concurrency)), modelUntil: map[string]time.Time{}}
}

// enter takes a slot, unless it returns an error or the time for which the model is still closed.
func (g *gate) enter(ctx context.Context, model string) (closedFor time.Duration, err error) {
	if err := g.slots.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	for {
		g.mu.Lock()
		wait := max(time.Until(g.until), time.Until(g.modelUntil[model]))
		g.mu.Unlock()
		if wait <= 0 {
			return 0, nil
		}
		if wait > longestPause {
			g.leave()
			return wait, nil
		}
		if !sleep.For(ctx, wait) {
			g.leave()
			return 0, ctx.Err()
		}
	}
}

func (g *gate) leave() { g.slots.Release(1) }

func (g *gate) pause(model string, wait time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	g.until = now.Add(max(g.until.Sub(now), min(wait, longestPause)))
	g.modelUntil[model] = now.Add(max(g.modelUntil[model].Sub(now), min(wait, time.Hour)))
}
