package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

const (
	maxPageEvents = 10_000
	// maxPageBytes bounds every page, except that a page always has its first item.
	maxPageBytes = 3 << 20
)

// ReadEvents returns a page of a task's events.
func (s *Store) ReadEvents(ctx context.Context, request *checkpointv1.ReadEventsRequest) (*checkpointv1.ReadEventsResponse, error) {
	limit := int(request.Limit)
	if limit <= 0 || limit > maxPageEvents {
		limit = maxPageEvents
	}
	page := new(checkpointv1.ReadEventsResponse)
	batch := new(pgx.Batch)
	batch.Queue(`
		SELECT state, last_seq, (SELECT mail_count > mail_read FROM streams WHERE task = t.key AND name = 'pipeline')
		FROM named_tasks t WHERE id = $1 AND tenant = $2`, request.TaskId, request.Tenant,
	).QueryRow(func(row pgx.Row) error { return row.Scan((*int32)(&page.State), &page.LastSeq, &page.PipelineHasMail) })
	batch.Queue(`
		SELECT e.* FROM named_tasks t, read_events(t.key, $3, $4, $5, $6) e
		WHERE t.id = $1 AND t.tenant = $2 AND t.last_seq > $3 ORDER BY least(e.last_seq, e.upto)`,
		request.TaskId, request.Tenant, max(request.AfterSeq, 0), request.Stream, limit, maxPageBytes,
	).Query(func(rows pgx.Rows) error { return fillPage(page, rows, request.AfterSeq, limit) })

	if err := s.pool.SendBatch(ctx, batch).Close(); errors.Is(err, pgx.ErrNoRows) {
		return nil, noSuchTask(request.TaskId)
	} else if err != nil {
		return nil, asStatus(ctx, err)
	}
	return page, nil
}

// fillPage takes rows apart into events. The cursor, a fork's cut and the page's end can each fall inside a row.
func fillPage(page *checkpointv1.ReadEventsResponse, rows pgx.Rows, after int64, limit int) error {
	var (
		upto, lastSeq, firstIndex int64
		stream                    string
		data                      []byte
		size                      int
	)
	_, err := pgx.ForEachRow(rows, []any{&upto, &lastSeq, &firstIndex, &stream, &data}, func() error {
		page.More = page.More || data == nil
		if page.More {
			return nil
		}
		events, err := unpackEvents(data)
		for i, event := range events {
			seq := lastSeq - int64(len(events)-1-i)
			if seq <= after || seq > upto {
				continue
			}
			size += len(event)
			if len(page.Events) == limit || size > maxPageBytes && len(page.Events) > 0 {
				page.More = true
				break
			}
			page.Events = append(page.Events, &checkpointv1.StoredEvent{Seq: seq, Stream: stream, Index: firstIndex + int64(i), Data: event})
		}
		return err
	})
	return err
}
