package workspace

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"

	"github.com/piharness/pi-harness/internal/files/snapshot"
)

const (
	// maxIdleBases bounds the restored snapshots that are kept with no workspace on them.
	maxIdleBases = 16
	// minRecycledFiles is the size from which a base is made out of a similar one. A smaller one is written in milliseconds.
	minRecycledFiles = 500
	// maxCompared bounds the search for a similar base: to compare an unrelated one is to list all of it.
	maxCompared = 3
)

type baseKey struct{ tenant, snapshot string }

// base is a restored snapshot. Nothing changes its content while it is in the cache.
type base struct {
	baseKey
	users int
	// restoring is held by whoever checks or fills dir and root.
	restoring chan struct{}
	dir       string
	root      *os.Root
	files     int
	// setupKeys remembers setupKey's answer for each command.
	setupKeys sync.Map
	// setupPlans remembers the setup that was derived from each starting tree.
	setupPlans sync.Map
	// projects holds, for each host, a function that returns the projects in the tree.
	projects        sync.Map
	checkoutMatcher checkoutMatcher
}

// bases is the cache of restored snapshots.
type bases struct {
	disk    *disk
	mu      sync.Mutex
	entries map[baseKey]*base
	// idle holds those with no users, least recently used first.
	idle []*base
}

func (c *bases) has(key baseKey) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries[key] != nil
}

// acquire returns the restored snapshot, which stays on disk until release.
func (c *bases) acquire(ctx context.Context, store snapshot.Store, key baseKey, maxBytes int64) (*base, error) {
	c.mu.Lock()
	b := c.entries[key]
	if b == nil {
		b = &base{baseKey: key, restoring: make(chan struct{}, 1)}
		c.entries[key] = b
	}
	b.users++
	if b.users == 1 {
		c.idle = slices.DeleteFunc(c.idle, func(idle *base) bool { return idle == b })
	}
	c.mu.Unlock()

	var err error
	select {
	case b.restoring <- struct{}{}:
		if b.root == nil {
			err = c.restore(ctx, store, b, maxBytes)
		}
		<-b.restoring
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		c.release(b)
		return nil, err
	}
	if !exists(b.dir) {
		c.forget(b)
		c.release(b)
		return c.acquire(ctx, store, key, maxBytes)
	}
	return b, nil
}

func (c *bases) restore(ctx context.Context, store snapshot.Store, b *base, maxBytes int64) error {
	files, err := snapshot.Diff(ctx, store, "", b.snapshot)
	if err != nil {
		return err
	}
	var size int64
	for _, file := range files {
		size += file.New.GetSize()
	}
	b.files = len(files)
	// Only a restore from nothing applies the limit to all of the files.
	if b.files >= minRecycledFiles && size <= cmp.Or(maxBytes, snapshot.DefaultMaxBytes) {
		if old := c.takeSimilar(ctx, store, b); old != nil && c.fill(ctx, store, b, old.dir, old.snapshot, maxBytes) == nil {
			return nil
		}
	}
	dir, err := c.disk.newFolder("base")
	if err != nil {
		return err
	}
	return c.fill(ctx, store, b, dir, "", maxBytes)
}

// takeSimilar takes out of the cache an idle base that has nearly the same files as b, such as the tree before the user's
// last edit. It returns nil if there is none.
func (c *bases) takeSimilar(ctx context.Context, store snapshot.Store, b *base) *base {
	tolerance := b.files / 4
	var candidates []*base
	c.mu.Lock()
	for _, idle := range slices.Backward(c.idle) {
		if idle.tenant == b.tenant && max(idle.files-b.files, b.files-idle.files) <= tolerance && len(candidates) < maxCompared {
			candidates = append(candidates, idle)
		}
	}
	c.mu.Unlock()
	for _, old := range candidates {
		if changes, err := snapshot.Diff(ctx, store, old.snapshot, b.snapshot); err == nil && len(changes) <= tolerance && exists(old.dir) && c.take(old) {
			return old
		}
	}
	return nil
}

// take leaves a base's folder to the caller, unless the base has been acquired or dropped meanwhile.
func (c *bases) take(b *base) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.Index(c.idle, b)
	if i < 0 {
		return false
	}
	c.idle = slices.Delete(c.idle, i, i+1)
	delete(c.entries, b.baseKey)
	_ = b.root.Close()
	return true
}

// fill makes b out of dir, which holds the snapshot from. It discards dir if that fails.
func (c *bases) fill(ctx context.Context, store snapshot.Store, b *base, dir, from string, maxBytes int64) error {
	err := snapshot.Restore(ctx, store, dir, from, b.snapshot, snapshot.Options{MaxBytes: maxBytes})
	if err == nil {
		b.root, err = os.OpenRoot(dir)
	}
	if err != nil {
		c.disk.discard(dir)
		return err
	}
	b.dir = dir
	return nil
}

// forget makes the next acquire restore the snapshot afresh.
func (c *bases) forget(b *base) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[b.baseKey] == b {
		delete(c.entries, b.baseKey)
	}
}

func (c *bases) release(b *base) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b.users--
	if b.users > 0 {
		return
	}
	if b.root == nil || c.entries[b.baseKey] != b {
		c.drop(b)
		return
	}
	c.idle = append(c.idle, b)
	if len(c.idle) > maxIdleBases {
		c.drop(c.idle[0])
		c.idle = slices.Delete(c.idle, 0, 1)
	}
}

func (c *bases) drop(b *base) {
	if c.entries[b.baseKey] == b {
		delete(c.entries, b.baseKey)
	}
	if b.root != nil {
		_ = b.root.Close()
		c.disk.discard(b.dir)
	}
}

func (c *bases) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.idle {
		c.drop(b)
	}
	c.idle = nil
}
