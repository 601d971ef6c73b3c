package store

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/crashpoint"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

const streamsPerWake = 1000

// wake publishes the streams that `which` selects, after making them runnable with the assignments in `also`.
// It leaves a stream that a commit is changing to the next sweep, so it cannot deadlock.
func (s *Store) wake(ctx context.Context, pool *pgxpool.Pool, which, also string, args ...any) (woken int, err error) {
	type work struct{ Task, Stream, Queue, Traceparent string }
	for {
		rows, _ := pool.Query(ctx, `
			UPDATE streams s SET queued_at = clock_timestamp() `+also+`
			WHERE ctid = ANY(ARRAY(
				SELECT ctid FROM streams WHERE `+which+` LIMIT `+strconv.Itoa(streamsPerWake)+` FOR NO KEY UPDATE SKIP LOCKED))
			RETURNING (SELECT id FROM heads WHERE task = s.task), s.name, s.queue, (SELECT traceparent FROM tasks WHERE key = s.task)`, args...)
		batch, err := pgx.CollectRows(rows, pgx.RowToStructByPos[work])
		if err != nil || len(batch) == 0 {
			return woken, err
		}
		woken += len(batch)
		crashpoint.Reach("checkpoint.before-wake")
		for _, w := range batch {
			if err := bus.PublishWork(s.nats, w.Queue, &checkpointv1.StreamId{TaskId: w.Task, Name: w.Stream}, w.Traceparent); err != nil {
				return woken, err
			}
		}
		if len(batch) < streamsPerWake {
			return woken, nil
		}
		// JetStream drops what arrives faster than it can store, so wait for it to answer before sending more.
		if _, err := bus.OldestWork(ctx, s.nats); err != nil {
			return woken, err
		}
	}
}

// Backlog is what the sweep has to attend to. Reading it writes nothing and touches no parked stream.
type Backlog struct {
	Now time.Time
	// NextTimer is nil when there is none.
	NextTimer *time.Time
	// Abandoned is set when a process that has ended still owns a stream.
	Abandoned bool
}

// Backlog reads the first entry of each of the sweep's indexes.
func (s *Store) Backlog(ctx context.Context) (b Backlog, err error) {
	err = s.pool.QueryRow(ctx, `
		SELECT now(), (SELECT min(wake_at) FROM streams),
			EXISTS (SELECT FROM processes p, LATERAL (SELECT FROM streams WHERE owner = p.incarnation LIMIT 1) s WHERE p.ending IS NOT NULL)`,
	).Scan(&b.Now, &b.NextTimer, &b.Abandoned)
	return b, err
}

// OldestQueued returns when the longest-waiting runnable stream was published, if there is one, and the time now.
func (s *Store) OldestQueued(ctx context.Context) (queued *time.Time, now time.Time, err error) {
	err = s.pool.QueryRow(ctx, `SELECT (SELECT min(queued_at) FROM streams), now()`).Scan(&queued, &now)
	return queued, now, err
}

// TimerSet has a value after this replica commits a new timer.
func (s *Store) TimerSet() <-chan struct{} { return s.timerSet }

// FireTimers wakes the parked streams whose time has come.
func (s *Store) FireTimers(ctx context.Context) error {
	_, err := s.wake(ctx, s.pool, `wake_at <= now() ORDER BY wake_at`, `, wake_at = NULL`)
	return err
}

// Republish publishes again the runnable streams that were last published before the cutoff.
func (s *Store) Republish(ctx context.Context, cutoff time.Time) error {
	n, err := s.wake(ctx, s.pool, `queued_at < $1 ORDER BY queued_at`, ``, cutoff)
	republished.Add(float64(n))
	if n > 0 {
		s.republishedAt.Store(time.Now().UnixNano())
	}
	return err
}

// FreeAbandoned wakes the streams of processes that have ended. A process that left did not crash.
func (s *Store) FreeAbandoned(ctx context.Context) error {
	n, err := s.wake(ctx, s.liveness, `owner = ANY(ARRAY(SELECT incarnation FROM processes WHERE ending IS NOT NULL))`,
		`, owner = NULL, claim_key = NULL, takeover = true,
			crashes = crashes + (SELECT count(*) FROM processes WHERE incarnation = s.owner AND ending <> 'left')`)
	takeovers.Add(float64(n))
	return err
}

// EndStalledTransactions ends the transactions of replicas that froze while they held locks.
func (s *Store) EndStalledTransactions(ctx context.Context) error {
	_, err := s.liveness.Exec(ctx, `
		SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND usename = current_user AND application_name = $1
			AND backend_xid IS NOT NULL AND wait_event_type = 'Client' AND state_change < now() - interval '5 seconds'`, applicationName)
	return err
}
