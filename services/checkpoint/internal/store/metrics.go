package store

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var (
	commitSeconds = promauto.NewHistogram(prometheus.HistogramOpts{
		Name: "pi_harness_commit_seconds", Help: "Time that Postgres took to commit one batch of writes.",
		Buckets: prometheus.ExponentialBuckets(0.00025, 2, 15),
	})
	commitWrites = promauto.NewHistogram(prometheus.HistogramOpts{
		Name: "pi_harness_commit_writes", Help: "Writes that shared one commit.", Buckets: prometheus.ExponentialBuckets(1, 2, 10),
	})
	takeovers = promauto.NewCounter(prometheus.CounterOpts{
		Name: "pi_harness_takeovers_total", Help: "Streams taken from a process that ended while it held them.",
	})
	refusedAppends = promauto.NewCounter(prometheus.CounterOpts{
		Name: "pi_harness_refused_appends_total", Help: "Appends refused because their lease was lost.",
	})
	republished = promauto.NewCounter(prometheus.CounterOpts{
		Name: "pi_harness_republished_total", Help: "Wake-ups sent again because NATS no longer had them.",
	})

	_ = counted("pi_harness_queue_depth", "Streams that wait for an orchestrator, in the whole fleet.",
		`SELECT count(*) FROM streams WHERE queued_at IS NOT NULL`)
	_ = counted("pi_harness_running_tasks", "Tasks that are running, in the whole fleet.",
		`SELECT count(*) FROM tasks WHERE state = 2`)

	measured atomic.Pointer[Store]
)

// ExportMetrics makes this the store that the process's gauges read.
func (s *Store) ExportMetrics() { measured.Store(s) }

// counted returns a gauge that asks Postgres when it is scraped, and so costs nothing otherwise.
func counted(name, help, sql string) prometheus.GaugeFunc {
	return promauto.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		var count int64
		if s := measured.Load(); s == nil || s.pool.QueryRow(ctx, sql).Scan(&count) != nil {
			return math.NaN()
		}
		return float64(count)
	})
}
