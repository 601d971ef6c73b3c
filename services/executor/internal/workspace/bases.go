package workspace

import (
	"context"
	"os"
	"slices"
	"sync"

	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// maxIdleBases bounds the restored snapshots that are kept with no workspace on them.
const maxIdleBases = 16

type baseKey struct{ tenant, snapshot string }

// base is a restored snapshot. Nothing changes its content.
type base struct {
	baseKey
	users int
	// restoring is held by whoever checks or fills dir and root.
	restoring chan struct{}
	dir       string
	root      *os.Root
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
	dir, err := c.disk.newFolder("base")
	if err != nil {
		return err
	}
	err = snapshot.Restore(ctx, store, dir, "", b.snapshot, snapshot.Options{MaxBytes: maxBytes})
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
