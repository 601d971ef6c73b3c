package agent

import "time"

// workerPatience is how long a session stays in memory between two requests of its outside worker. Parking it after
// each would replay its whole stream for the next.
const workerPatience = 30 * time.Second

// awaitWorker waits for mail while an outside worker is at work. It reports false if the session should park instead.
func (d *driver) awaitWorker() bool {
	if !d.session.AwaitsWorker() {
		return false
	}
	d.lease.Flush()
	select {
	case <-d.lease.Arrived():
		return true
	case <-d.lease.Context().Done():
	case <-d.Draining.Done():
	case <-time.After(workerPatience):
	}
	return false
}
