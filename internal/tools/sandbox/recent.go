package sandbox

import (
	"maps"
	"sync"
	"time"
)

// searchLifetime spares workspaces that start together a search of the host each.
const searchLifetime = 2 * time.Second

// recent remembers what searches of the host have just found. Callers must not modify it.
type recent[V any] struct {
	mu       sync.Mutex
	searches map[string]search[V]
}

type search[V any] struct {
	began time.Time
	found func() V
}

func (r *recent[V]) get(key string, find func() V) V {
	r.mu.Lock()
	s := r.searches[key]
	if time.Since(s.began) > searchLifetime {
		if r.searches == nil {
			r.searches = map[string]search[V]{}
		}
		maps.DeleteFunc(r.searches, func(_ string, s search[V]) bool { return time.Since(s.began) > searchLifetime })
		s = search[V]{time.Now(), sync.OnceValue(find)}
		r.searches[key] = s
	}
	r.mu.Unlock()
	return s.found()
}
