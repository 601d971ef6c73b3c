package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
)

// schema has a folder for each version. A folder is never changed once it has been released.
//
//go:embed schema
var schema embed.FS

// ErrNewerSchema means that a later release has upgraded the database.
var ErrNewerSchema = errors.New("the database was upgraded by a newer release of Pi-Harness")

// Migrate brings the schema up to date in one transaction. Replicas that start together take turns.
func (s *Store) Migrate(ctx context.Context) error {
	versions, err := fs.Glob(schema, "schema/*")
	if err != nil {
		return err
	}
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
		for ; current < len(versions); current++ {
			if err := apply(ctx, tx, versions[current], current+1); err != nil {
				return err
			}
		}
		return nil
	})
}

func apply(ctx context.Context, tx pgx.Tx, folder string, version int) error {
	files, err := fs.Glob(schema, folder+"/*.sql")
	if err != nil {
		return err
	}
	for _, file := range files {
		sql, err := schema.ReadFile(file)
		if err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, string(sql)); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	_, err = tx.Exec(ctx, `INSERT INTO schema_versions (version) VALUES ($1)`, version)
	return err
}
