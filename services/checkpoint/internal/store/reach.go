package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

const (
	// blobsPerStatement keeps each statement of a walk or a clean-up short.
	blobsPerStatement = 2000
	// treeBytesPerStep bounds the folder listings that a walk holds at once, and so its memory.
	treeBytesPerStep = 2 << 20
)

// keptSnapshots has a row for each snapshot that a task of the tenant $1 keeps. `middle` is set unless it is the
// task's first or last.
const keptSnapshots = `
	SELECT snapshot, task, seq NOT IN (min(seq) OVER of_task, max(seq) OVER of_task) AS middle
	FROM pins WHERE tenant = $1 WINDOW of_task AS (PARTITION BY task)
	UNION ALL SELECT snapshot, task, true FROM calls WHERE tenant = $1 AND snapshot IS NOT NULL`

// A walk finds the blobs that some of a tenant's blobs lead to. It lists them in the temporary table `reached`, so
// its memory does not grow with the tenant.
type walk struct {
	store  *Store
	conn   *pgx.Conn
	tenant string
	// expanded is the position in `reached` up to which every tree's contents have been added.
	expanded int64
}

// withWalk runs use on a connection of its own, whose temporary tables go when it is closed.
func (s *Store) withWalk(ctx context.Context, use func(*walk) error) error {
	pooled, err := s.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	conn := pooled.Hijack()
	defer func() { _ = conn.Close(ctx) }()
	_, err = conn.Exec(ctx, `
		CREATE TEMPORARY TABLE reached (
			position bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
			-- The task whose snapshot led here first, and whether that was one of its middle ones.
			task     bigint NOT NULL DEFAULT 0,
			middle   boolean NOT NULL DEFAULT false,
			hash     bytea PRIMARY KEY)`)
	if err != nil {
		return err
	}
	return use(&walk{store: s, conn: conn})
}

// fromKept starts afresh, and reaches everything that the tenant's tasks keep.
func (w *walk) fromKept(ctx context.Context, tenant string) error {
	w.tenant, w.expanded = tenant, 0
	if _, err := w.conn.Exec(ctx, `TRUNCATE reached`); err != nil {
		return err
	}
	// Middle snapshots come second, so that they are charged only with what no other snapshot has.
	for _, middle := range []bool{false, true} {
		err := w.from(ctx, `SELECT snapshot, task, middle FROM (`+keptSnapshots+`) kept WHERE middle = $2 ORDER BY task`, tenant, middle)
		if err != nil {
			return err
		}
	}
	return nil
}

// from reaches the blobs that a query selects as (hash, task, middle), and all that they refer to.
func (w *walk) from(ctx context.Context, roots string, args ...any) error {
	if _, err := w.conn.Exec(ctx, `INSERT INTO reached (hash, task, middle) `+roots+` ON CONFLICT DO NOTHING`, args...); err != nil {
		return err
	}
	for {
		trees, err := w.nextTrees(ctx)
		if err != nil || len(trees) == 0 {
			return err
		}
		if err := w.expand(ctx, trees); err != nil {
			return err
		}
	}
}

type reachedTree struct {
	Position, Task int64
	Middle         bool
	Hash           []byte
	Size           int
}

func (w *walk) nextTrees(ctx context.Context) ([]reachedTree, error) {
	rows, _ := w.conn.Query(ctx, `
		SELECT position, task, middle, hash, size
		FROM reached r, LATERAL (SELECT size FROM blobs WHERE tenant = $1 AND hash = r.hash AND is_tree LIMIT 1) b
		WHERE position > $2 ORDER BY position LIMIT $3`, w.tenant, w.expanded, blobsPerStatement)
	trees, err := pgx.CollectRows(rows, pgx.RowToStructByPos[reachedTree])
	size := 0
	for i, tree := range trees {
		if size >= treeBytesPerStep {
			return trees[:i], nil
		}
		size += tree.Size
		w.expanded = tree.Position
	}
	return trees, err
}

// expand adds what the trees refer to.
func (w *walk) expand(ctx context.Context, trees []reachedTree) error {
	contents := make(map[digest][]digest, len(trees))
	hashes := column(trees, func(tree reachedTree) []byte { return tree.Hash })
	if err := w.store.readBlobs(ctx, w.tenant, hashes, func(hash digest, data []byte) { contents[hash] = references(data) }); err != nil {
		return err
	}
	var (
		// Successive snapshots of a folder list nearly the same entries.
		seen    = map[digest]bool{}
		found   [][]byte
		tasks   []int64
		middles []bool
	)
	for _, tree := range trees {
		for _, hash := range contents[digest(tree.Hash)] {
			if !seen[hash] {
				seen[hash] = true
				found, tasks, middles = append(found, hash[:]), append(tasks, tree.Task), append(middles, tree.Middle)
			}
		}
	}
	_, err := w.conn.Exec(ctx, `
		INSERT INTO reached (hash, task, middle) SELECT * FROM unnest($1::bytea[], $2::bigint[], $3::boolean[]) ON CONFLICT DO NOTHING`,
		found, tasks, middles)
	return err
}
