package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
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

var (
	schemaFiles, _   = fs.Glob(sqlFiles, "schema/*")
	functionFiles, _ = fs.Glob(sqlFiles, "functions/*")
	newestSchema     = firstSchema + len(schemaFiles) - 1
)

// ErrUnknownSchema means that the database was written by a version of Pi-Harness whose data this one cannot read.
var ErrUnknownSchema = errors.New("this release of Pi-Harness cannot open the database")

// Migrate brings the schema up to date in one transaction. Replicas that start together take turns.
func (s *Store) Migrate(ctx context.Context) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error { return migrateTo(ctx, tx, newestSchema) })
}

func migrateTo(ctx context.Context, tx pgx.Tx, version int) error {
	// Looking first spares a replica that is up to date from waiting for a backup, which holds the lock.
	current, err := schemaOf(ctx, tx)
	if err != nil || current == version {
		return err
	}
	if _, err := tx.Exec(ctx, `
		SELECT pg_advisory_xact_lock(1, 0);
		CREATE TABLE IF NOT EXISTS schema_versions (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())`); err != nil {
		return err
	}
	current, err = schemaOf(ctx, tx)
	if err != nil || current == version {
		return err
	}
	files := filesUpTo(version)
	if current > 0 {
		if err := checkSchema(current); err != nil {
			return err
		}
		files = files[len(filesUpTo(current)):]
	}
	if version == newestSchema {
		files = slices.Concat(files, functionFiles)
	}
	for _, file := range files {
		sql, err := sqlFiles.ReadFile(file)
		if err == nil {
			_, err = tx.Exec(ctx, string(sql))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	_, err = tx.Exec(ctx, `INSERT INTO schema_versions (version) VALUES ($1)`, version)
	return err
}

func filesUpTo(version int) []string { return schemaFiles[:version-firstSchema+1] }

// schemaOf returns zero for a database that has no schema.
func schemaOf(ctx context.Context, tx pgx.Tx) (version int, err error) {
	var exists bool
	if err := tx.QueryRow(ctx, `SELECT to_regclass('schema_versions') IS NOT NULL`).Scan(&exists); err != nil || !exists {
		return 0, err
	}
	err = tx.QueryRow(ctx, `SELECT coalesce(max(version), 0) FROM schema_versions`).Scan(&version)
	return version, err
}

func checkSchema(version int) error {
	switch {
	case version > newestSchema:
		return fmt.Errorf("%w: a newer release upgraded it to schema %d and this one knows %d; run that release, or restore an older backup",
			ErrUnknownSchema, version, newestSchema)
	case version < firstSchema:
		return fmt.Errorf("%w: its schema, %d, is from before the first release", ErrUnknownSchema, version)
	}
	return nil
}

var createTable = regexp.MustCompile(`(?m)^CREATE TABLE (\w+)`)

// tablesOf lists the tables of a version of the schema. The database may hold others, which are not ours.
func tablesOf(version int) (tables []string) {
	for _, file := range filesUpTo(version) {
		sql, _ := sqlFiles.ReadFile(file) // It is embedded.
		for _, match := range createTable.FindAllSubmatch(sql, -1) {
			tables = append(tables, string(match[1]))
		}
	}
	return tables
}
