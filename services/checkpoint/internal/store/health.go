package store

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// failureMemory outlasts the pause between a client's retries, so that writes that keep failing never look cured.
	failureMemory = 2 * time.Second
	slowestWrite  = 5 * time.Second
	// maxOverdueTasks bounds a report that is sent to every gateway each second.
	maxOverdueTasks = 1000
)

// ErrWritesHang means that Postgres takes writes and does not finish them.
var ErrWritesHang = errors.New("no write has finished for several seconds")

// writeHealth follows the real writes. A probe would not do: on a full disk, Postgres still takes writes that need no new page.
type writeHealth struct {
	mu       sync.Mutex
	running  int
	progress time.Time
	failure  error
	failedAt time.Time
}

// track runs a write and notes how it went.
func (h *writeHealth) track(write func() error) error {
	h.mu.Lock()
	if h.running == 0 && time.Since(h.failedAt) > failureMemory {
		h.progress = time.Now()
	}
	h.running++
	h.mu.Unlock()

	err := write()

	h.mu.Lock()
	defer h.mu.Unlock()
	h.running--
	switch {
	case errors.Is(err, context.Canceled):
	case errors.Is(err, context.DeadlineExceeded):
		h.failure, h.failedAt = ErrWritesHang, time.Now()
	case IsOutage(err):
		h.failure, h.failedAt = err, time.Now()
	default:
		h.progress = time.Now()
	}
	return err
}

// WriteFailure returns why this replica's writes are failing, or nil when they are not.
func (s *Store) WriteFailure() error {
	h := &s.writeHealth
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case time.Since(h.failedAt) < failureMemory:
		return h.failure
	case h.running > 0 && time.Since(h.progress) > slowestWrite:
		return ErrWritesHang
	}
	return nil
}

// Fleet is what the database shows of the services' ability to work.
type Fleet struct {
	Orchestrators, Executors int
	// FullExecutors names the executors whose disks are full.
	FullExecutors []string
	// OverdueTasks have work that no orchestrator has taken in time.
	OverdueTasks []string
	// FaultyTasks have been postponed by an orchestrator that could not run them.
	FaultyTasks []string
}

// Fleet counts work as overdue once it has been queued for longer than patience.
func (s *Store) Fleet(ctx context.Context, patience time.Duration) (f Fleet, err error) {
	err = s.liveness.QueryRow(ctx, `
		SELECT count(*) FILTER (WHERE address = ''), count(*) FILTER (WHERE address <> ''), array_agg(name ORDER BY name) FILTER (WHERE disk_full),
			ARRAY(SELECT (SELECT id FROM heads WHERE task = s.task) FROM streams s WHERE queued_at < now() - $1::interval ORDER BY queued_at LIMIT $2),
			ARRAY(SELECT unnest(faulty_tasks) FROM processes WHERE ending IS NULL LIMIT $2)
		FROM processes WHERE ending IS NULL AND NOT draining`, patience, maxOverdueTasks,
	).Scan(&f.Orchestrators, &f.Executors, &f.FullExecutors, &f.OverdueTasks, &f.FaultyTasks)
	return f, err
}

// RepublishedWithin reports whether this replica has lately found work that NATS had lost.
func (s *Store) RepublishedWithin(period time.Duration) bool {
	return time.Since(time.Unix(0, s.republishedAt.Load())) < period
}
