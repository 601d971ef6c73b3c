package journal

import (
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

// maxFaultyTasks keeps a heartbeat small.
const maxFaultyTasks = 1000

// faultReports are the problems that a process reports with each heartbeat, because they cannot be written to a task's
// journal.
type faultReports struct {
	mu       sync.Mutex
	diskFull bool
	// faultyUntil has, for each task, when to stop reporting it.
	faultyUntil map[string]time.Time
}

// ReportDisk tells the fleet whether the process's disk is full.
func (p *Presence) ReportDisk(full bool) {
	p.faultReports.mu.Lock()
	defer p.faultReports.mu.Unlock()
	p.faultReports.diskFull = full
}

// ReportFault tells the fleet, for a while, that the process could not run a task.
func (p *Presence) ReportFault(taskID string, lasting time.Duration) {
	t := &p.faultReports
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.faultyUntil == nil {
		t.faultyUntil = map[string]time.Time{}
	}
	t.faultyUntil[taskID] = time.Now().Add(lasting)
}

func (t *faultReports) addTo(process *checkpointv1.Process) *checkpointv1.Process {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.faultyUntil, func(_ string, until time.Time) bool { return time.Now().After(until) })
	faulty := slices.Sorted(maps.Keys(t.faultyUntil))
	process = proto.CloneOf(process)
	process.DiskFull, process.FaultyTasks = t.diskFull, faulty[:min(len(faulty), maxFaultyTasks)]
	return process
}
