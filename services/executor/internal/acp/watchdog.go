package acp

import (
	"sync"
	"time"
)

// silentFor is why a silent agent was killed.
type silentFor time.Duration

func (silentFor) Error() string { return "the agent is silent" }

// watchdog notices an agent that does nothing, while it is not waiting for the harness.
type watchdog struct {
	mu       sync.Mutex
	timer    *time.Timer
	patience time.Duration
	held     int
}

func (w *watchdog) start(patience time.Duration, expire func(time.Duration)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.patience = patience
	w.timer = time.AfterFunc(patience, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		expire(w.patience)
	})
}

func (w *watchdog) touch() { w.change(0, 0) }

// hold stops the clock until release is called. From then on the agent has the given patience.
func (w *watchdog) hold(patience time.Duration) (release func()) {
	w.change(1, patience)
	return func() { w.change(-1, patience) }
}

// end stops the clock for good.
func (w *watchdog) end() { w.change(1, 0) }

func (w *watchdog) change(held int, patience time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.held, w.patience = w.held+held, max(w.patience, patience)
	switch {
	case w.timer == nil:
	case w.held > 0:
		w.timer.Stop()
	default:
		w.timer.Reset(w.patience)
	}
}
