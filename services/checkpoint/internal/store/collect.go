package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// CollectBlobs deletes blobs that nothing needs, and returns how many.
//
// It works in two steps, a run or more apart. A blob that no task's snapshots reach is condemned. It is deleted
// once it has stayed condemned for `grace`, unless a Tree that stays refers to it. Any use of a blob clears the
// mark, so a blob that a client has seen is there, with all that it refers to, for `grace` at least.
func (s *Store) CollectBlobs(ctx context.Context, grace time.Duration) (deleted int, err error) {
	err = s.withWalk(ctx, func(w *walk) error {
		if _, err := w.conn.Exec(ctx, `CREATE TEMPORARY TABLE doomed (hash bytea PRIMARY KEY)`); err != nil {
			return err
		}
		for tenant := ""; ; {
			c := collection{walk: w}
			err := w.conn.QueryRow(ctx, `SELECT tenant, now() - $2::interval FROM blobs WHERE tenant > $1 ORDER BY tenant LIMIT 1`,
				tenant, grace).Scan(&tenant, &c.cutoff)
			if errors.Is(err, pgx.ErrNoRows) {
				return nil
			} else if err != nil {
				return err
			}
			n, err := c.run(ctx, tenant)
			deleted += n
			if err != nil {
				return err
			}
		}
	})
	return deleted, err
}

// collection is one clean-up of one tenant's blobs.
type collection struct {
	*walk
	// cutoff is the time before which a blob must have been condemned to be deleted.
	cutoff time.Time
}

func (c collection) run(ctx context.Context, tenant string) (deleted int, err error) {
	if err := c.fromKept(ctx, tenant); err != nil {
		return 0, err
	}
	if err := c.mark(ctx); err != nil {
		return 0, err
	}
	doomed, err := c.selectGarbage(ctx)
	if err != nil || doomed == 0 {
		return 0, err
	}
	err = pgx.BeginFunc(ctx, c.conn, func(tx pgx.Tx) error { return c.deleteGarbage(ctx, tx, doomed) })
	if errors.Is(err, errPlanOutdated) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return int(doomed), nil
}

// mark condemns the blobs that the walk did not reach, and clears the mark of those that it did.
func (c collection) mark(ctx context.Context) error {
	for after := []byte{}; ; {
		rows, _ := c.conn.Query(ctx, `
			SELECT hash FROM blobs b
			WHERE tenant = $1 AND hash > $2 AND (condemned_at IS NULL) <> EXISTS (SELECT FROM reached WHERE hash = b.hash OFFSET 0)
			ORDER BY hash LIMIT $3`, c.tenant, after, blobsPerStatement)
		wrong, err := pgx.CollectRows(rows, pgx.RowTo[[]byte])
		if err != nil || len(wrong) == 0 {
			return err
		}
		_, err = c.conn.Exec(ctx, `
			UPDATE blobs b SET condemned_at = CASE
				WHEN NOT EXISTS (SELECT FROM reached WHERE hash = b.hash OFFSET 0) THEN coalesce(condemned_at, clock_timestamp()) END
			WHERE (tenant, hash) IN (`+lockBlobs+`)`, c.tenant, wrong)
		if err != nil {
			return err
		}
		after = wrong[len(wrong)-1]
	}
}

// selectGarbage fills the table `doomed` with the overdue blobs that no other blob leads to, and counts them.
func (c collection) selectGarbage(ctx context.Context) (int64, error) {
	if _, err := c.conn.Exec(ctx, `TRUNCATE doomed`); err != nil {
		return 0, err
	}
	overdue, err := c.conn.Exec(ctx, `INSERT INTO doomed SELECT hash FROM blobs WHERE tenant = $1 AND condemned_at < $2`, c.tenant, c.cutoff)
	if err != nil || overdue.RowsAffected() == 0 {
		return 0, err
	}
	err = c.from(ctx, `
		SELECT hash, 0, false FROM blobs b WHERE tenant = $1 AND is_tree AND NOT EXISTS (SELECT FROM doomed WHERE hash = b.hash OFFSET 0)`, c.tenant)
	if err != nil {
		return 0, err
	}
	spared, err := c.conn.Exec(ctx, `DELETE FROM doomed d WHERE EXISTS (SELECT FROM reached WHERE hash = d.hash OFFSET 0)`)
	return overdue.RowsAffected() - spared.RowsAffected(), err
}

var errPlanOutdated = errors.New("a doomed blob came back into use")

// deleteGarbage deletes all or none: a Tree that came back into use since they were chosen needs its contents too.
func (c collection) deleteGarbage(ctx context.Context, tx pgx.Tx, doomed int64) error {
	for after := []byte{}; doomed > 0; {
		rows, _ := tx.Query(ctx, `SELECT hash FROM doomed WHERE hash > $1 ORDER BY hash LIMIT $2`, after, blobsPerStatement)
		chunk, err := pgx.CollectRows(rows, pgx.RowTo[[]byte])
		if err != nil {
			return err
		}
		var gone int64
		err = tx.QueryRow(ctx, `
			WITH gone AS (DELETE FROM blobs WHERE (tenant, hash) IN (`+lockBlobs+`) AND condemned_at < $3 RETURNING object),
			loosened AS (INSERT INTO loose_objects (name) SELECT object FROM gone WHERE object IS NOT NULL)
			SELECT count(*) FROM gone`, c.tenant, chunk, c.cutoff).Scan(&gone)
		if err != nil {
			return err
		}
		if int(gone) < len(chunk) {
			return errPlanOutdated
		}
		after, doomed = chunk[len(chunk)-1], doomed-gone
	}
	var pinned bool
	err := tx.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM (`+keptSnapshots+`) kept WHERE EXISTS (SELECT FROM doomed WHERE hash = snapshot OFFSET 0))`, c.tenant).Scan(&pinned)
	if pinned {
		return errPlanOutdated
	}
	return err
}
