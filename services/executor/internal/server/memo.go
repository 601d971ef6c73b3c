package server

import "sync"

// memo remembers what was worked out from a tenant's snapshot, which never changes.
type memo[V any] struct {
	mu     sync.Mutex
	values map[[2]string]V
}

func (m *memo[V]) get(tenant, snapshot string, compute func() (V, error)) (V, error) {
	const capacity = 256
	key := [2]string{tenant, snapshot}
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
