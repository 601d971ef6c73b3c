package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// blobsPerStatement keeps each statement of a clean-up short.
const blobsPerStatement = 2000

// CollectBlobs deletes blobs that nothing needs, and returns how many.
//
// It works in two steps, a run or more apart. A blob that no task's snapshots reach is condemned. It is deleted
// once it has stayed condemned for `grace`, unless a Tree that stays refers to it. Any use of a blob lifts the
// sentence, so a blob that a client has seen is there, with all that it refers to, for `grace` at least.
func (s *Store) CollectBlobs(ctx context.Context, grace time.Duration) (deleted int, err error) {
	for tenant := ""; ; {
		err := s.pool.QueryRow(ctx, `SELECT tenant FROM blobs WHERE tenant > $1 ORDER BY tenant LIMIT 1`, tenant).Scan(&tenant)
		if errors.Is(err, pgx.ErrNoRows) {
			return deleted, nil
		} else if err != nil {
			return deleted, err
		}
		c := &collection{store: s, tenant: tenant, grace: grace}
		if err := c.plan(ctx); err != nil {
			return deleted, err
		}
		n, err := c.carryOut(ctx)
		if deleted += n; err != nil {
			return deleted, err
		}
	}
}

// collection is one clean-up of one tenant's blobs.
type collection struct {
	store  *Store
	tenant string
	grace  time.Duration

	// unreached starts as every blob, and loses those that a walk comes to.
	unreached               map[digest]blobState
	condemn, pardon, doomed [][]byte
	// cutoff is the time before which a doomed blob was condemned.
	cutoff time.Time
}

type blobState struct{ tree, condemned, overdue bool }

const keptSnapshots = `
	SELECT snapshot FROM pins WHERE tenant = $1 UNION SELECT snapshot FROM calls WHERE tenant = $1 AND snapshot IS NOT NULL`

func (c *collection) plan(ctx context.Context) error {
	pool := c.store.pool
	if err := pool.QueryRow(ctx, `SELECT now() - $1::interval`, c.grace).Scan(&c.cutoff); err != nil {
		return err
	}
	var hash []byte
	var state blobState
	c.unreached = map[digest]blobState{}
	rows, _ := pool.Query(ctx, `
		SELECT hash, is_tree, condemned_at IS NOT NULL, (condemned_at < $2) IS TRUE FROM blobs WHERE tenant = $1`, c.tenant, c.cutoff)
	if _, err := pgx.ForEachRow(rows, []any{&hash, &state.tree, &state.condemned, &state.overdue}, func() error {
		c.unreached[digest(hash)] = state
		return nil
	}); err != nil {
		return err
	}

	rows, _ = pool.Query(ctx, keptSnapshots, c.tenant)
	roots, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (digest, error) {
		if err := row.Scan(&hash); err != nil {
			return digest{}, err
		}
		return digest(hash), nil
	})
	if err != nil {
		return err
	}
	if err := c.walk(ctx, roots, func(hash digest, state blobState) {
		if state.condemned {
			c.pardon = append(c.pardon, hash[:])
		}
	}); err != nil {
		return err
	}

	var staying []digest
	for hash, state := range c.unreached {
		if !state.condemned {
			c.condemn = append(c.condemn, hash[:])
		}
		if !state.overdue {
			staying = append(staying, hash)
		}
	}
	if err := c.walk(ctx, staying, func(digest, blobState) {}); err != nil {
		return err
	}
	for hash := range c.unreached {
		c.doomed = append(c.doomed, hash[:])
	}
	return nil
}

// walk visits each unreached blob that the roots lead to.
func (c *collection) walk(ctx context.Context, roots []digest, visit func(digest, blobState)) error {
	var trees [][]byte
	reach := func(hashes []digest) {
		for _, hash := range hashes {
			if state, ok := c.unreached[hash]; ok {
				delete(c.unreached, hash)
				if visit(hash, state); state.tree {
					trees = append(trees, hash[:])
				}
			}
		}
	}
	for reach(roots); len(trees) > 0; {
		n := min(len(trees), blobsPerStatement)
		next := trees[:n]
		trees = trees[n:]
		if err := c.store.readBlobs(ctx, c.tenant, next, func(_ digest, data []byte) { reach(references(data)) }); err != nil {
			return err
		}
	}
	return nil
}

var errPlanOutdated = errors.New("a doomed blob came back into use")

func (c *collection) carryOut(ctx context.Context) (deleted int, err error) {
	pool := c.store.pool
	for sentence, hashes := range map[string][][]byte{"NULL": c.pardon, "coalesce(condemned_at, clock_timestamp())": c.condemn} {
		for chunk := range slices.Chunk(hashes, blobsPerStatement) {
			if _, err := pool.Exec(ctx, `UPDATE blobs SET condemned_at = `+sentence+` WHERE (tenant, hash) IN (`+lockBlobs+`)`, c.tenant, chunk); err != nil {
				return 0, err
			}
		}
	}
	if len(c.doomed) == 0 {
		return 0, nil
	}
	// All or none: a Tree that came back into use since the plan was made needs its contents too.
	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		slices.SortFunc(c.doomed, slices.Compare)
		for chunk := range slices.Chunk(c.doomed, blobsPerStatement) {
			gone, err := tx.Exec(ctx, `DELETE FROM blobs WHERE (tenant, hash) IN (`+lockBlobs+`) AND condemned_at < $3`, c.tenant, chunk, c.cutoff)
			if err != nil {
				return err
			}
			if int(gone.RowsAffected()) < len(chunk) {
				return errPlanOutdated
			}
		}
		var pinned bool
		err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM (`+keptSnapshots+`) kept JOIN unnest($2::bytea[]) doomed ON doomed = snapshot)`,
			c.tenant, c.doomed).Scan(&pinned)
		if pinned {
			return errPlanOutdated
		}
		return err
	})
	if errors.Is(err, errPlanOutdated) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return len(c.doomed), nil
}
