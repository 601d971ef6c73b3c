package server

import "sync"

// memo remembers what was worked out for a tenant, by a key such as a snapshot. It forgets a failure.
type memo[V any] struct {
	mu     sync.Mutex
	values map[[2]string]V
}

func (m *memo[V]) get(tenant, name string, compute func() (V, error)) (V, error) {
	const capacity = 256
	key := [2]string{tenant, name}
	m.mu.Lock()
	value, ok := m.values[key]
	m.mu.Unlock()
	if ok {
		return value, nil
	}
	value, err := compute()
	if err != nil {
		return value, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil || len(m.values) >= capacity {
		m.values = map[[2]string]V{}
	}
	m.values[key] = value
	return value, nil
}
