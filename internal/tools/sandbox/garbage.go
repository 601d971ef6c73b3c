package sandbox

import (
	"runtime/debug"
	"runtime/metrics"
)

// A collector takes over garbage collection from the runtime, in the Landlock tier. There a forked child makes a
// supervised call before it executes, and until then the forking thread cannot be stopped. A collection at that time
// would stop the supervisor, wait for that thread, and never end. Switching collection off around each fork is not
// enough, since a goroutine that has already decided to collect still does. So only the goroutine that forks collects.
type collector struct{ heap [2]metrics.Sample }

// newCollector must be called before the keeper has started other goroutines.
func newCollector() *collector {
	debug.SetGCPercent(-1)
	return &collector{heap: [2]metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"}}}
}

// collect frees garbage once there is enough of it. A nil collector leaves that to the runtime.
func (c *collector) collect() {
	const leastHeap = 4 << 20
	if c == nil {
		return
	}
	metrics.Read(c.heap[:])
	if used, live := c.heap[0].Value.Uint64(), c.heap[1].Value.Uint64(); used > max(leastHeap, 2*live) {
		debug.FreeOSMemory()
	}
}
