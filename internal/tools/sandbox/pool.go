package sandbox

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"sync"
	"time"
)

const (
	// An idle keeper holds a few megabytes, and saves the next Box most of the time that it takes to start.
	maxIdleKeepers = 64
	idleKeeperLife = time.Minute
)

// Pool starts boxes with the keepers of those that have closed. Its zero value is ready.
//
// Only the Namespaces tier has such keepers. One passes on its process, an empty PID namespace and its read-only view
// of the host, and only to a Box of the same Spec.Owner that would have been given the same view.
type Pool struct {
	mu sync.Mutex
	// idle has the most recently used last.
	idle     []*idleKeeper
	closed   bool
	stopping sync.WaitGroup
}

type idleKeeper struct {
	*keeperProcess
	shape  shape
	expiry *time.Timer
}

// shape stands for all that a keeper sets up only once.
type shape [sha256.Size]byte

func shapeOf(spec Spec) shape {
	view := spec.View.identity()
	spec.View, spec.Mounts = View{}, slices.Clone(spec.Mounts)
	for i, m := range spec.Mounts {
		spec.Mounts[i] = Mount{Target: m.Target, Optional: m.Optional}
	}
	encoded, _ := json.Marshal(spec) // It is plain data.
	return sha256.Sum256(append(encoded, view...))
}

// Start is like the function Start. The Box's Close hands its keeper back.
func (p *Pool) Start(ctx context.Context, spec Spec) (*Box, error) {
	if spec.Tier != Namespaces {
		return Start(ctx, spec)
	}
	shape := shapeOf(spec)
	var box *Box
	var err error
	if k := p.take(shape); k != nil {
		// Whatever goes wrong here is tried again with a new keeper.
		box, _ = k.open(ctx, spec, request{Op: opOpen, Mounts: spec.Mounts})
	}
	if box == nil {
		box, err = Start(ctx, spec)
		if err != nil {
			return nil, err
		}
	}
	box.recycle = func() { p.put(box.keeperProcess, shape) }
	return box, nil
}

func (p *Pool) take(shape shape) *keeperProcess {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, k := range slices.Backward(p.idle) {
		if k.shape == shape {
			p.idle = slices.Delete(p.idle, i, i+1)
			k.expiry.Stop()
			return k.keeperProcess
		}
	}
	return nil
}

func (p *Pool) put(process *keeperProcess, shape shape) {
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		process.stop()
		return
	}
	defer p.mu.Unlock()
	k := &idleKeeper{keeperProcess: process, shape: shape}
	k.expiry = time.AfterFunc(idleKeeperLife, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.idle, k); i >= 0 {
			p.drop(i)
		}
	})
	p.idle = append(p.idle, k)
	if len(p.idle) > maxIdleKeepers {
		p.drop(0)
	}
}

func (p *Pool) drop(i int) {
	k := p.idle[i]
	p.idle = slices.Delete(p.idle, i, i+1)
	k.expiry.Stop()
	p.stopping.Go(k.stop)
}

// Close returns once the idle keepers are gone. Boxes that are still open end their own.
func (p *Pool) Close() {
	p.mu.Lock()
	for p.closed = true; len(p.idle) > 0; {
		p.drop(0)
	}
	p.mu.Unlock()
	p.stopping.Wait()
}
