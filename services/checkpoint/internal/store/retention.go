package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/platform/bus"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

const tasksPerExpiry = 500

// DeleteTask removes a task that has ended, and whatever of its history no fork shares.
func (s *Store) DeleteTask(ctx context.Context, request *checkpointv1.DeleteTaskRequest) (*checkpointv1.DeleteTaskResponse, error) {
	var outcome string
	var key *int64
	err := s.pool.QueryRow(ctx, `SELECT (SELECT task FROM heads WHERE id = $2), delete_task($1, $2, NULL)`,
		request.Tenant, request.Id).Scan(&key, &outcome)
	switch {
	case err != nil:
		return nil, asStatus(ctx, err)
	case outcome == "missing":
		return nil, noSuchTask(request.Id)
	case outcome == "active":
		return nil, status.Errorf(codes.FailedPrecondition, "task %s has not ended: cancel it first", request.Id)
	}
	bus.PublishEvents(s.nats, request.Id)
	bus.PublishEnd(s.nats, request.Id)
	_ = s.trim(ctx, *key) // Tidy finishes it otherwise.
	return new(checkpointv1.DeleteTaskResponse), nil
}

// trim removes a deleted task's history, to the very event that a fork still reads.
func (s *Store) trim(ctx context.Context, task int64) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, `
			SELECT (split).task, cut, (split).first_index, ((split).count - ((split).last_seq - cut))::integer, 0, (split).stream, (split).data
			FROM trim_deleted($1)`, task)
		split, err := pgx.CollectRows(rows, pgx.RowToStructByPos[eventRow])
		if err != nil || len(split) == 0 {
			return err
		}
		return storePacked(ctx, tx, split)
	})
}

// ExpireTasks deletes the tasks that ended more than `retention` ago and are not about to be resumed.
func (s *Store) ExpireTasks(ctx context.Context, retention time.Duration) (expired int, err error) {
	for {
		rows, _ := s.pool.Query(ctx, `
			SELECT t.tenant, (SELECT id FROM heads WHERE task = t.key) FROM tasks t
			WHERE t.ended_at < now() - $1::interval AND NOT EXISTS (SELECT FROM letters WHERE task = t.key AND stream = 'pipeline')
			ORDER BY t.ended_at LIMIT $2`, retention, tasksPerExpiry)
		due, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct{ Tenant, ID string }])
		if err != nil {
			return expired, err
		}
		for _, task := range due {
			var outcome string
			if err := s.pool.QueryRow(ctx, `SELECT delete_task($1, $2, now() - $3::interval)`, task.Tenant, task.ID, retention).Scan(&outcome); err != nil {
				return expired, err
			}
			if outcome == "ok" {
				expired++
			}
		}
		if len(due) < tasksPerExpiry {
			return expired, nil
		}
	}
}

// Tidy removes the history of deleted tasks, and forgets processes that ended a day ago and that nothing names.
func (s *Store) Tidy(ctx context.Context) error {
	rows, _ := s.pool.Query(ctx, `SELECT task FROM deleted`)
	keys, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	if err != nil {
		return err
	}
	for _, key := range keys {
		if err := s.trim(ctx, key); err != nil {
			return err
		}
	}
	_, err = s.pool.Exec(ctx, `
		DELETE FROM processes p WHERE ended_at < now() - interval '1 day'
			AND NOT EXISTS (SELECT FROM streams WHERE owner = p.incarnation)
			AND NOT EXISTS (SELECT FROM calls WHERE in_doubt AND NOT finished AND holder = p.incarnation)`)
	return err
}

// BeginPeriodicJob reports whether this replica should now run a job that one replica runs in each period. On a new
// database the first call only starts the period.
func (s *Store) BeginPeriodicJob(ctx context.Context, name string, period time.Duration) (bool, error) {
	begun, err := s.pool.Exec(ctx, `
		WITH first AS (INSERT INTO chores (name, began_at) VALUES ($1, now()) ON CONFLICT DO NOTHING)
		UPDATE chores SET began_at = now() WHERE name = $1 AND began_at < now() - $2::interval`, name, period)
	return begun.RowsAffected() == 1, err
}
