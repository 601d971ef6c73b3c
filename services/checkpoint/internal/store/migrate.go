package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/jackc/pgx/v5"
)

// schema has a file for each version, which is never changed once it has been released. functions has only today's,
// and is applied again after any upgrade, so a change to one of them needs a new version too.
//
//go:embed schema functions
var sqlFiles embed.FS

// firstSchema is the version that the first file of schema creates.
const firstSchema = 2

// ErrUnknownSchema means that the database was written by a version of Pi-Harness whose data this one cannot read.
var ErrUnknownSchema = errors.New("this release of Pi-Harness cannot open the database")

// Migrate brings the schema up to date in one transaction. Replicas that start together take turns.
func (s *Store) Migrate(ctx context.Context) error {
	// The patterns are valid.
	versions, _ := fs.Glob(sqlFiles, "schema/*")
	functions, _ := fs.Glob(sqlFiles, "functions/*")
	newest := firstSchema + len(versions) - 1
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `
			SELECT pg_advisory_xact_lock(1, 0);
			CREATE TABLE IF NOT EXISTS schema_versions (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())`); err != nil {
			return err
		}
		var current int
		if err := tx.QueryRow(ctx, `SELECT coalesce(max(version), 0) FROM schema_versions`).Scan(&current); err != nil {
			return err
		}
		missing := versions
		switch {
		case current == newest:
			return nil
		case current > newest:
			return fmt.Errorf("%w: a newer release upgraded it to schema %d and this one knows %d; run that release, or restore a backup",
				ErrUnknownSchema, current, newest)
		case current >= firstSchema:
			missing = versions[current-firstSchema+1:]
		case current > 0:
			return fmt.Errorf("%w: its schema, %d, is from before the first release", ErrUnknownSchema, current)
		}
		for _, file := range slices.Concat(missing, functions) {
			sql, err := sqlFiles.ReadFile(file)
			if err == nil {
				_, err = tx.Exec(ctx, string(sql))
			}
			if err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
		}
		_, err := tx.Exec(ctx, `INSERT INTO schema_versions (version) VALUES ($1)`, newest)
		return err
	})
}
