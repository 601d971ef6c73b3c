package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/piharness/pi-harness/internal/platform/bus"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

const liveExecutors = `
	SELECT name, incarnation, address, pool, sandbox, draining, disk_full FROM processes
	WHERE ending IS NULL AND address <> '' ORDER BY name, incarnation`

func scanExecutors(rows pgx.Rows) ([]*checkpointv1.Process, error) {
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (*checkpointv1.Process, error) {
		p := new(checkpointv1.Process)
		return p, row.Scan(&p.Name, &p.Incarnation, &p.Address, &p.Pool, &p.Sandbox, &p.Draining, &p.DiskFull)
	})
}

// ListExecutors returns the live executors.
func (s *Store) ListExecutors(ctx context.Context, _ *checkpointv1.ListExecutorsRequest) (*checkpointv1.ListExecutorsResponse, error) {
	rows, _ := s.pool.Query(ctx, liveExecutors)
	executors, err := scanExecutors(rows)
	if err != nil {
		return nil, asStatus(ctx, err)
	}
	return &checkpointv1.ListExecutorsResponse{Executors: executors}, nil
}

// Register records a process's Attend call and returns the call's number. Zero asks for the next one.
// A new incarnation ends the earlier ones of its name; an orchestrator and an executor may share a name.
func (s *Store) Register(ctx context.Context, p *checkpointv1.Process, connection int64) (int64, error) {
	if err := checkNames("the incarnation", p.GetIncarnation()); err != nil {
		return 0, err
	}
	var replaced bool
	err := s.liveness.QueryRow(ctx, `
		WITH earlier AS (
			UPDATE processes SET ending = 'replaced', ended_at = now()
			WHERE name = $2 AND name <> '' AND (address = '') = ($3 = '') AND (ending IS NULL OR ending IN ('silent', 'dropped'))
				AND NOT EXISTS (SELECT FROM processes WHERE incarnation = $1)
			RETURNING 1)
		INSERT INTO processes AS old (incarnation, name, address, pool, sandbox, draining, connection)
		VALUES ($1, $2, $3, $4, $5, $6, greatest($7::bigint, 1))
		ON CONFLICT (incarnation) DO UPDATE SET connection = CASE WHEN $7 = 0 THEN old.connection + 1 ELSE greatest(old.connection, $7) END
		RETURNING CASE WHEN $7 = 0 THEN connection ELSE $7 END, EXISTS (SELECT FROM earlier)`,
		p.Incarnation, p.Name, p.Address, p.Pool, p.Sandbox, p.Draining, connection).Scan(&connection, &replaced)
	if err != nil {
		return 0, asStatus(ctx, err)
	}
	if replaced {
		_ = s.FreeAbandoned(ctx) // The sweep does it otherwise.
	}
	return connection, nil
}

// Heartbeat records that a process is alive, unless it has ended, and returns what it has to know.
func (s *Store) Heartbeat(ctx context.Context, p *checkpointv1.Process) (*checkpointv1.AttendResponse, error) {
	response := new(checkpointv1.AttendResponse)
	batch := new(pgx.Batch)
	batch.Queue(`
		UPDATE processes SET beats = beats + 1, draining = draining OR $2, disk_full = $3, faulty_tasks = $4
		WHERE incarnation = $1 AND ending IS NULL RETURNING false`,
		p.Incarnation, p.Draining, p.DiskFull, p.FaultyTasks,
	).QueryRow(func(row pgx.Row) error {
		err := row.Scan(&response.Expired)
		response.Expired = errors.Is(err, pgx.ErrNoRows)
		if response.Expired {
			return nil
		}
		return err
	})
	batch.Queue(liveExecutors).Query(func(rows pgx.Rows) (err error) {
		response.Executors, err = scanExecutors(rows)
		return err
	})
	batch.Queue(`SELECT (SELECT id FROM heads WHERE task = s.task), name FROM streams s WHERE owner = $1 AND mail_count > mail_read`,
		p.Incarnation,
	).Query(func(rows pgx.Rows) (err error) {
		response.Mail, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (*checkpointv1.StreamId, error) {
			stream := new(checkpointv1.StreamId)
			return stream, row.Scan(&stream.TaskId, &stream.Name)
		})
		return err
	})
	if err := s.liveness.SendBatch(ctx, batch).Close(); err != nil {
		return nil, asStatus(ctx, err)
	}
	return response, nil
}

// Beats returns how many heartbeats each live incarnation has sent.
func (s *Store) Beats(ctx context.Context) (map[string]int64, error) {
	var incarnation string
	var count int64
	beats := map[string]int64{}
	rows, _ := s.liveness.Query(ctx, `SELECT incarnation, beats FROM processes WHERE ending IS NULL`)
	_, err := pgx.ForEachRow(rows, []any{&incarnation, &count}, func() error {
		beats[incarnation] = count
		return nil
	})
	return beats, err
}

// Now returns the database's time, which shows that it can be reached.
func (s *Store) Now(ctx context.Context) (now time.Time, err error) {
	err = s.liveness.QueryRow(ctx, `SELECT clock_timestamp()`).Scan(&now)
	return now, err
}

// EndLeft ends an incarnation at its own request.
func (s *Store) EndLeft(ctx context.Context, incarnation string) error {
	_, err := s.end(ctx, incarnation, "left", `ending IS NULL`)
	return asStatus(ctx, err)
}

// EndDropped ends an incarnation unless it has made a newer Attend call. It does nothing after the deadline,
// by the database's clock: a statement that an outage held up says nothing about the process.
func (s *Store) EndDropped(ctx context.Context, incarnation string, connection int64, deadline time.Time) (bool, error) {
	return s.end(ctx, incarnation, "dropped", `(ending IS NULL OR ending = 'silent') AND connection = $3 AND clock_timestamp() < $4`, connection, deadline)
}

// EndSilent ends an incarnation unless it has sent another heartbeat.
func (s *Store) EndSilent(ctx context.Context, incarnation string, beats int64) (bool, error) {
	return s.end(ctx, incarnation, "silent", `ending IS NULL AND beats = $3`, beats)
}

func (s *Store) end(ctx context.Context, incarnation, ending, condition string, args ...any) (bool, error) {
	var executor bool
	err := s.liveness.QueryRow(ctx,
		`UPDATE processes SET ending = $2, ended_at = now() WHERE incarnation = $1 AND `+condition+` RETURNING address <> ''`,
		append([]any{incarnation, ending}, args...)...).Scan(&executor)
	if errors.Is(err, pgx.ErrNoRows) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if executor {
		bus.PublishExecutors(s.nats)
	}
	return true, s.FreeAbandoned(ctx)
}
