// Package breaker stops calls to something that keeps failing, and tries it again later.
package breaker

import (
	"sync"
	"time"
)

const (
	// Threshold is how many failures in a row open a circuit.
	Threshold = 5
	// Cooldown is how long it then stays open. One more failure after that opens it again.
	Cooldown = 5 * time.Minute
)

// Set holds a circuit for each key. Its zero value is ready, and it keeps nothing for a healthy key.
type Set[K comparable] struct {
	mu       sync.Mutex
	circuits map[K]circuit
}

type circuit struct {
	failures int
	last     time.Time
}

// OpenFor returns how much longer calls should be refused, or zero.
func (s *Set[K]) OpenFor(key K) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.circuits[key]
	if c.failures < Threshold {
		return 0
	}
	return max(0, Cooldown-time.Since(c.last))
}

// Record notes how a call went. Only a fault of the machinery is a failure: a failing test is not.
func (s *Set[K]) Record(key K, failed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !failed {
		delete(s.circuits, key)
		return
	}
	if s.circuits == nil {
		s.circuits = map[K]circuit{}
	}
	s.circuits[key] = circuit{failures: s.circuits[key].failures + 1, last: time.Now()}
}
