package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// pinTrust is how long a blob that was uploaded or found is taken to be still pinned against clean-up.
const pinTrust = 30 * time.Minute

// Cache saves trips to the stores of any number of tenants, who never see each other's entries.
type Cache struct {
	trees  memo[[]*Entry]
	blobs  memo[[]byte]
	pinned memo[time.Time]
	gitIDs memo[gitID]
	stats  memo[[]*harnessv1.FileChange]
}

// NewCache returns a cache that holds about maxBytes at most.
func NewCache(maxBytes int64) *Cache {
	c := &Cache{}
	c.trees.limit, c.blobs.limit, c.pinned.limit, c.gitIDs.limit = maxBytes*3/8, maxBytes/4, maxBytes/4, maxBytes/8
	c.stats.limit = maxBytes / 4 // Only a gateway fills this, and it pins little.
	return c
}

// Store puts the cache in front of a tenant's store. It is cheap to call.
func (c *Cache) Store(tenant string, store Store) Store {
	return &cachedStore{Cache: c, tenant: tenant, inner: store}
}

// Cached returns store with a cache of its own in front, unless it has one.
func Cached(store Store) Store { return cached(store) }

// Frugal is Cached, except that not even a few small blobs are uploaded before asking whether store lacks them.
func Frugal(store Store) Store {
	askFirst := *cached(store)
	askFirst.askFirst = true
	return &askFirst
}

func cached(store Store) *cachedStore {
	if s, ok := store.(*cachedStore); ok {
		return s
	}
	return &cachedStore{Cache: NewCache(256 << 20), inner: store}
}

type cachedStore struct {
	*Cache
	tenant   string
	inner    Store
	askFirst bool
}

func (s *cachedStore) key(hash []byte) memoKey {
	key := memoKey{tenant: s.tenant}
	copy(key.hash[:], hash)
	return key
}

func (s *cachedStore) isPinned(hash []byte, now time.Time) bool {
	at, ok := s.pinned.get(s.key(hash))
	return ok && now.Sub(at).Abs() < pinTrust
}

// wallClock drops the monotonic reading, which stands still while a laptop sleeps.
func wallClock() time.Time { return time.Now().Round(0) }

func (s *cachedStore) FindMissing(ctx context.Context, hashes [][]byte) ([][]byte, error) {
	now := wallClock()
	unknown := slices.DeleteFunc(slices.Clone(hashes), func(hash []byte) bool { return s.isPinned(hash, now) })
	if len(unknown) == 0 {
		return nil, nil
	}
	missing, err := s.inner.FindMissing(ctx, unknown)
	if err != nil {
		return nil, err
	}
	absent := setOf(missing)
	for _, hash := range unknown {
		if !absent[string(hash)] {
			s.pinned.put(s.key(hash), now, 0)
		}
	}
	return missing, nil
}

func (s *cachedStore) Put(ctx context.Context, blobs []*harnessv1.Blob) error {
	now := wallClock()
	fresh := slices.DeleteFunc(slices.Clone(blobs), func(blob *harnessv1.Blob) bool { return s.isPinned(blob.Hash, now) })
	if len(fresh) == 0 {
		return nil
	}
	if err := s.inner.Put(ctx, fresh); err != nil {
		return err
	}
	for _, blob := range fresh {
		s.pinned.put(s.key(blob.Hash), now, 0)
		s.keep(blob)
	}
	return nil
}

func (s *cachedStore) keep(blob *harnessv1.Blob) {
	// Source files are read again for diffs and checks; large files would only push them out.
	if len(blob.Data) <= 256<<10 {
		s.blobs.put(s.key(blob.Hash), blob.Data, int64(len(blob.Data)))
	}
}

func (s *cachedStore) Get(ctx context.Context, hashes [][]byte) ([]*harnessv1.Blob, error) {
	found := make(map[string][]byte, len(hashes))
	var wanted [][]byte
	for _, hash := range hashes {
		if _, seen := found[string(hash)]; seen {
			continue
		}
		data, ok := s.blobs.get(s.key(hash))
		found[string(hash)] = data
		if !ok {
			wanted = append(wanted, hash)
		}
	}
	if len(wanted) > 0 {
		fetched, err := s.inner.Get(ctx, wanted)
		if err != nil {
			return nil, fmt.Errorf("fetch a snapshot's content: %w", err)
		}
		if len(fetched) != len(wanted) {
			return nil, fmt.Errorf("the store returned %d blobs of %d", len(fetched), len(wanted))
		}
		for i, blob := range fetched {
			if sum := sha256.Sum256(blob.GetData()); !bytes.Equal(sum[:], wanted[i]) {
				return nil, fmt.Errorf("the stored blob %x is corrupt", wanted[i])
			}
			found[string(wanted[i])] = blob.GetData()
			s.keep(&harnessv1.Blob{Hash: wanted[i], Data: blob.GetData()})
		}
	}
	blobs := make([]*harnessv1.Blob, len(hashes))
	for i, hash := range hashes {
		blobs[i] = &harnessv1.Blob{Hash: hash, Data: found[string(hash)]}
	}
	return blobs, nil
}

func (s *cachedStore) keepTree(hash []byte, entries []*Entry, encodedSize int) {
	const decodedEntrySize = 200
	s.trees.put(s.key(hash), entries, int64(encodedSize+len(entries)*decodedEntrySize))
}

func setOf(hashes [][]byte) map[string]bool {
	set := make(map[string]bool, len(hashes))
	for _, hash := range hashes {
		set[string(hash)] = true
	}
	return set
}

type memoKey struct {
	tenant string
	hash   digest
}

// memo is a map of bounded cost. It fills one generation while it reads from two, so what is in use survives.
type memo[V any] struct {
	mu          sync.Mutex
	limit, cost int64
	young, old  map[memoKey]memoItem[V]
}

type memoItem[V any] struct {
	value V
	cost  int64
}

func (m *memo[V]) get(key memoKey) (V, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	item, ok := m.young[key]
	if !ok {
		item, ok = m.old[key]
		if ok {
			m.add(key, item)
		}
	}
	return item.value, ok
}

func (m *memo[V]) put(key memoKey, value V, cost int64) {
	const slotSize = 128
	m.mu.Lock()
	defer m.mu.Unlock()
	if cost+slotSize <= m.limit/2 {
		m.add(key, memoItem[V]{value, cost + slotSize})
	}
}

func (m *memo[V]) add(key memoKey, item memoItem[V]) {
	if m.young == nil || m.cost+item.cost > m.limit/2 {
		m.old, m.young, m.cost = m.young, map[memoKey]memoItem[V]{}, 0
	}
	m.cost += item.cost - m.young[key].cost
	m.young[key] = item
}
