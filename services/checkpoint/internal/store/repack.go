package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

const (
	// packedRowBytes is where compression stops gaining, and bounds what a reader unpacks for one event.
	packedRowBytes = 256 << 10

	tasksPerRepack = 64
	rowsPerRepack  = 4096
	bytesPerRepack = 16 << 20
)

// eventRow is a row of recent_events or packed_events.
type eventRow struct {
	Task, LastSeq, FirstIndex int64
	Count, Size               int32
	Stream                    string
	Data                      []byte
}

// TaskEnded has a value after this replica commits the end of a task.
func (s *Store) TaskEnded() <-chan struct{} { return s.taskEnded }

// Repack moves events of ended tasks into large rows, where they take a third less room. A reader sees either form
// whole. It does a bounded part of the work, and reports whether there may be more.
func (s *Store) Repack(ctx context.Context) (more bool, err error) {
	moved := false
	err = pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		// If a crash of Postgres loses this commit, the work is just done again.
		if _, err := tx.Exec(ctx, `SET LOCAL synchronous_commit = off`); err != nil {
			return err
		}
		var tasks []int64
		var entries []pgtype.TID
		err := tx.QueryRow(ctx, `
			SELECT array_agg(task), array_agg(ctid) FROM (SELECT task, ctid FROM repacks ORDER BY task LIMIT $1 FOR UPDATE SKIP LOCKED) due`,
			tasksPerRepack).Scan(&tasks, &entries)
		if err != nil || len(tasks) == 0 {
			return err
		}
		rows, _ := tx.Query(ctx, `
			DELETE FROM recent_events WHERE ctid = ANY(ARRAY(
				SELECT ctid FROM (
					SELECT ctid, sum(size) OVER (ORDER BY task, last_seq ROWS UNBOUNDED PRECEDING) - size AS before
					FROM recent_events WHERE task = ANY($1) ORDER BY task, last_seq LIMIT $2) oldest
				WHERE before < $3))
			RETURNING *`, tasks, rowsPerRepack, bytesPerRepack)
		recent, err := pgx.CollectRows(rows, pgx.RowToStructByPos[eventRow])
		if err != nil {
			return err
		}
		size := 0
		for _, row := range recent {
			size += int(row.Size)
		}
		cutShort := len(recent) == rowsPerRepack || size >= bytesPerRepack
		more = cutShort || len(tasks) == tasksPerRepack
		if !cutShort {
			if _, err := tx.Exec(ctx, `DELETE FROM repacks WHERE ctid = ANY($1)`, entries); err != nil {
				return err
			}
		}
		moved = len(recent) > 0
		return storePacked(ctx, tx, recent)
	})
	if moved {
		s.repacked.Notify()
	}
	return more, err
}

// Repacked has a value after this replica has moved rows.
func (s *Store) Repacked() <-chan struct{} { return s.repacked }

// FreeRepacked makes the room of the rows that were moved free for new ones. Autovacuum would let a minute's worth pile up.
func (s *Store) FreeRepacked(ctx context.Context) error {
	_, err := s.pool.Exec(ctx, `VACUUM (SKIP_LOCKED) recent_events`)
	return err
}

// storePacked joins neighbouring rows of a stream and stores them. Of each row it keeps the first Count events.
func storePacked(ctx context.Context, tx pgx.Tx, rows []eventRow) error {
	slices.SortFunc(rows, func(a, b eventRow) int { return cmp.Or(cmp.Compare(a.Task, b.Task), cmp.Compare(a.LastSeq, b.LastSeq)) })
	var packed []eventRow
	for len(rows) > 0 {
		joined, taken := join(rows)
		packed, rows = append(packed, joined), rows[taken:]
	}
	_, err := tx.CopyFrom(ctx, pgx.Identifier{"packed_events"}, []string{"task", "last_seq", "first_index", "count", "size", "stream", "data"},
		pgx.CopyFromSlice(len(packed), func(i int) ([]any, error) {
			r := packed[i]
			return []any{r.Task, r.LastSeq, r.FirstIndex, r.Count, r.Size, r.Stream, r.Data}, nil
		}))
	return err
}

// join makes one row of as many of the leading rows as can share one.
func join(rows []eventRow) (joined eventRow, taken int) {
	joined = eventRow{Task: rows[0].Task, Stream: rows[0].Stream, FirstIndex: rows[0].FirstIndex}
	var all [][]byte
	for _, row := range rows {
		follows := row.Task == joined.Task && row.Stream == joined.Stream &&
			row.LastSeq-int64(row.Count) == joined.LastSeq && row.FirstIndex == joined.FirstIndex+int64(joined.Count)
		if taken > 0 && (!follows || joined.Size+row.Size > packedRowBytes) {
			break
		}
		events, err := unpackEvents(row.Data)
		if err != nil || len(events) < int(row.Count) {
			break
		}
		all, taken = append(all, events[:row.Count]...), taken+1
		joined.LastSeq, joined.Count, joined.Size = row.LastSeq, joined.Count+row.Count, joined.Size+row.Size
	}
	if taken == 0 {
		// A damaged row moves as it is, so that it holds up no other.
		return rows[0], 1
	}
	data, size := packEvents(all)
	joined.Data, joined.Size = data, int32(size)
	return joined, taken
}
