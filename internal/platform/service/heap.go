package service

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

const (
	// headroom is the garbage that a small heap may gather. With Go's default it would be scanned every few hundred steps.
	headroom = 64 << 20
	// A large heap is mostly conversations, which hold no pointers and are cheap to scan, so it need not double.
	leastPercent, mostPercent = 25, 800
)

// PaceCollector fits the garbage collector's pace to the size of a server's heap from now on, unless GOGC is set.
var PaceCollector = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		pace(struct{}{})
	}
})

// pace runs again after each collection.
func pace(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(percentFor(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), pace, struct{}{})
}

func percentFor(live uint64) int {
	return int(min(max(100*headroom/max(live, 1), leastPercent), mostPercent))
}
