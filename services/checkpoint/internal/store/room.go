package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const largestTasks = 20

// Measure adds up what a tenant stores. It walks the tenant's snapshots as a clean-up does.
func (s *Store) Measure(ctx context.Context, request *checkpointv1.MeasureRequest) (*harnessv1.Storage, error) {
	if err := checkNames("the tenant", request.Tenant); err != nil {
		return nil, err
	}
	room := new(harnessv1.Storage)
	err := s.withWalk(ctx, func(w *walk) error {
		if err := w.fromKept(ctx, request.Tenant); err != nil {
			return err
		}
		if err := measureFiles(ctx, w, room); err != nil {
			return err
		}
		return measureTasks(ctx, w, room)
	})
	if err != nil {
		return nil, asStatus(ctx, err)
	}
	return room, nil
}

// measureFiles leaves each task's share in the temporary table `files`. Unused files are those of no task.
func measureFiles(ctx context.Context, w *walk, room *harnessv1.Storage) error {
	if _, err := w.conn.Exec(ctx, `CREATE TEMPORARY TABLE files (task bigint UNIQUE, bytes bigint, middle_bytes bigint)`); err != nil {
		return err
	}
	_, err := w.conn.Exec(ctx, `
		INSERT INTO files SELECT task, sum(coalesce(object_size, length(data))), sum(coalesce(object_size, length(data))) FILTER (WHERE middle)
		FROM blobs b LEFT JOIN LATERAL (SELECT task, middle FROM reached WHERE hash = b.hash LIMIT 1) r ON true
		WHERE tenant = $1 GROUP BY task`, w.tenant)
	if err != nil {
		return err
	}
	return w.conn.QueryRow(ctx, `
		SELECT coalesce(sum(bytes) FILTER (WHERE task IS NOT NULL), 0), coalesce(sum(middle_bytes), 0),
			coalesce(sum(bytes) FILTER (WHERE task IS NULL), 0), pg_database_size(current_database())
		FROM files`).Scan(&room.FileBytes, &room.StepFileBytes, &room.UnusedFileBytes, &room.DatabaseBytes)
}

func measureTasks(ctx context.Context, w *walk, room *harnessv1.Storage) (err error) {
	rows, _ := w.conn.Query(ctx, `
		SELECT count(*) OVER (), sum(journal) OVER (), (SELECT id FROM heads WHERE task = t.key), journal, coalesce(bytes, 0), coalesce(middle_bytes, 0)
		FROM tasks t
		CROSS JOIN LATERAL (SELECT coalesce(sum(length(data)), 0) AS journal FROM events WHERE task = t.key) e
		LEFT JOIN LATERAL (SELECT * FROM files WHERE task = t.key LIMIT 1) f ON true
		WHERE tenant = $1 ORDER BY journal + coalesce(bytes, 0) DESC, key LIMIT $2`, w.tenant, largestTasks)
	room.Largest, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (*harnessv1.TaskStorage, error) {
		task := new(harnessv1.TaskStorage)
		return task, row.Scan(&room.Tasks, &room.JournalBytes, &task.Id, &task.JournalBytes, &task.FileBytes, &task.StepFileBytes)
	})
	return err
}

// Unpin lets clean-up have some of an ended task's snapshots.
func (s *Store) Unpin(ctx context.Context, request *checkpointv1.UnpinRequest) (*checkpointv1.UnpinResponse, error) {
	response := new(checkpointv1.UnpinResponse)
	err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		// The lock keeps a fork or a resume from slipping in between the check and the change.
		var key, lastSeq int64
		err := tx.QueryRow(ctx, `
			SELECT task, last_seq FROM heads WHERE id = $1 AND $2 = (SELECT tenant FROM tasks WHERE key = task) FOR NO KEY UPDATE`,
			request.TaskId, request.Tenant).Scan(&key, &lastSeq)
		if errors.Is(err, pgx.ErrNoRows) {
			return noSuchTask(request.TaskId)
		} else if err != nil {
			return err
		}
		var ended bool
		if err := tx.QueryRow(ctx, `SELECT ended_at IS NOT NULL FROM tasks WHERE key = $1`, key).Scan(&ended); err != nil {
			return err
		}
		if !ended || lastSeq != request.LastSeq {
			return status.Errorf(codes.FailedPrecondition, "task %s is at work, or has just changed: try again once it has ended", request.TaskId)
		}
		unpinned, err := tx.Exec(ctx, `
			DELETE FROM pins WHERE task = $1 AND snapshot = ANY($2) AND seq > (SELECT coalesce(max(upto), 0) FROM prefixes WHERE source = $1)`,
			key, snapshotHashes(request.Snapshots...))
		response.Unpinned = int32(unpinned.RowsAffected())
		if err == nil && response.Unpinned > 0 {
			_, err = tx.Exec(ctx, `UPDATE tasks SET pruned_before_seq = greatest(pruned_before_seq, $2) WHERE key = $1`, key, request.BeforeSeq)
		}
		return err
	})
	if err != nil {
		return nil, asStatus(ctx, err)
	}
	return response, nil
}
