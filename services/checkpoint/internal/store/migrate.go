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

// ErrNewerSchema means that a later release has upgraded the database.
var ErrNewerSchema = errors.New("the database was upgraded by a newer release of Pi-Harness")

// Migrate brings the schema up to date in one transaction. Replicas that start together take turns.
func (s *Store) Migrate(ctx context.Context) error {
	// The patterns are valid.
	versions, _ := fs.Glob(sqlFiles, "schema/*")
	functions, _ := fs.Glob(sqlFiles, "functions/*")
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
		if current > len(versions) {
			return fmt.Errorf("%w: it has schema %d and this one knows %d; run that release, or restore a backup",
				ErrNewerSchema, current, len(versions))
		}
		if current == len(versions) {
			return nil
		}
		for _, file := range slices.Concat(versions[current:], functions) {
			sql, err := sqlFiles.ReadFile(file)
			if err == nil {
				_, err = tx.Exec(ctx, string(sql))
			}
			if err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
		}
		_, err := tx.Exec(ctx, `INSERT INTO schema_versions (version) VALUES ($1)`, len(versions))
		return err
	})
}
