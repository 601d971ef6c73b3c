package server

import "sync"

// memo remembers what was worked out for a tenant, by a key such as a snapshot. It forgets a failure.
type memo[V any] struct {
	mu     sync.Mutex
	values map[[2]string]V
}

func (m *memo[V]) get(tenant, name string, compute func() (V, error)) (V, error) {
	if value, ok := m.lookUp(tenant, name); ok {
		return value, nil
	}
	value, err := compute()
	if err == nil {
		m.put(tenant, name, value)
	}
	return value, err
}

func (m *memo[V]) lookUp(tenant, name string) (V, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, ok := m.values[[2]string{tenant, name}]
	return value, ok
}

func (m *memo[V]) put(tenant, name string, value V) {
	const capacity = 256
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil || len(m.values) >= capacity {
		m.values = map[[2]string]V{}
	}
	m.values[[2]string{tenant, name}] = value
}
