package store

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/piharness/pi-harness/services/checkpoint/internal/bucket"
)

// A backup is a zip file. It has a manifest, and each table in the binary format of COPY. pg_dump would not do: a fetched
// build of Postgres lacks it, and an installed one may be older than the server.

const manifestName = "pi-harness-backup.json"

// Manifest describes a backup.
type Manifest struct {
	Taken  time.Time `json:"taken"`
	Schema int       `json:"schema"`
	Tasks  int64     `json:"tasks"`
	// Unfinished counts the tasks that had not ended.
	Unfinished int64 `json:"unfinished"`
	// LastKey is the latest key that a task was given.
	LastKey int64 `json:"last_key"`
	// Columns has each table's, in the order in which they were copied.
	Columns map[string][]string `json:"columns"`
}

func copyTarget(table string, columns []string) string {
	quoted := column(columns, func(name string) string { return pgx.Identifier{name}.Sanitize() })
	return pgx.Identifier{table}.Sanitize() + " (" + strings.Join(quoted, ", ") + ")"
}

// Backup writes the database as it is at one moment, while tasks go on. It changes nothing, so it can come before an upgrade.
func Backup(ctx context.Context, conn *pgx.Conn, objects *bucket.Bucket, to io.Writer) (*Manifest, error) {
	// An upgrade waits until the connection closes.
	if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock_shared(1, 0)`); err != nil {
		return nil, err
	}
	manifest, archive := &Manifest{Columns: map[string][]string{}}, zip.NewWriter(to)
	err := pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		if err := describe(ctx, tx, manifest); err != nil {
			return err
		}
		for _, table := range tablesOf(manifest.Schema) {
			var columns []string
			err := tx.QueryRow(ctx, `
				SELECT array_agg(attname::text ORDER BY attnum) FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped`,
				table).Scan(&columns)
			if err != nil {
				return err
			}
			manifest.Columns[table] = columns
			// Journals and files are compressed already.
			entry, err := archive.CreateHeader(&zip.FileHeader{Name: table, Method: zip.Store, Modified: manifest.Taken})
			if err == nil {
				_, err = conn.PgConn().CopyTo(ctx, entry, `COPY `+copyTarget(table, columns)+` TO STDOUT (FORMAT binary)`)
			}
			if err != nil {
				return fmt.Errorf("copy %s: %w", table, err)
			}
		}
		if manifest.Schema < schemaWithObjects {
			return nil
		}
		return backUpObjects(ctx, tx, objects, archive, manifest.Taken)
	})
	if err != nil {
		return nil, err
	}
	entry, err := archive.Create(manifestName)
	if err != nil {
		return nil, err
	}
	return manifest, errors.Join(json.NewEncoder(entry).Encode(manifest), archive.Close())
}

func describe(ctx context.Context, tx pgx.Tx, manifest *Manifest) (err error) {
	manifest.Schema, err = schemaOf(ctx, tx)
	if err != nil {
		return err
	}
	if manifest.Schema == 0 {
		return errors.New("the database has never been used by Pi-Harness")
	}
	if err := checkSchema(manifest.Schema); err != nil {
		return err
	}
	return tx.QueryRow(ctx, `SELECT now(), count(*), count(*) FILTER (WHERE ended_at IS NULL), (SELECT last_value FROM tasks_key_seq) FROM tasks`).
		Scan(&manifest.Taken, &manifest.Tasks, &manifest.Unfinished, &manifest.LastKey)
}

// ReadManifest says what a backup holds, or why the archive is none.
func ReadManifest(archive fs.FS) (*Manifest, error) {
	text, err := fs.ReadFile(archive, manifestName)
	if err != nil {
		return nil, err
	}
	manifest := new(Manifest)
	return manifest, json.Unmarshal(text, manifest)
}

// Restore loads a backup and upgrades it, all or nothing. It refuses a database that holds anything.
func Restore(ctx context.Context, conn *pgx.Conn, archive fs.FS, manifest *Manifest) error {
	if err := checkSchema(manifest.Schema); err != nil {
		return err
	}
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if err := checkEmpty(ctx, tx, manifest.Schema); err != nil {
			return err
		}
		if err := migrateTo(ctx, tx, manifest.Schema); err != nil {
			return err
		}
		for _, table := range tablesOf(manifest.Schema) {
			if err := load(ctx, tx, archive, table, manifest.Columns[table]); err != nil {
				return fmt.Errorf("load %s: %w", table, err)
			}
		}
		if err := migrateTo(ctx, tx, newestSchema); err != nil {
			return err
		}
		if err := restoreObjects(ctx, tx, archive); err != nil {
			return err
		}
		// State 5 is success. Any other task may have gone on after the backup was taken.
		if _, err := tx.Exec(ctx, `UPDATE tasks SET restored = true WHERE state <> 5`); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `SELECT setval('tasks_key_seq', $1)`, manifest.LastKey)
		return err
	})
}

// checkEmpty lets through a database on which a server has only been started.
func checkEmpty(ctx context.Context, tx pgx.Tx, schema int) error {
	current, err := schemaOf(ctx, tx)
	if err != nil || current == 0 {
		return err
	}
	var used bool
	err = tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM tasks) OR EXISTS (SELECT FROM tokens) OR EXISTS (SELECT FROM tenant_usage)`).Scan(&used)
	if err == nil && (used || current > schema) {
		return ErrNotEmpty
	}
	return err
}

// ErrNotEmpty refuses a restore that would overwrite something.
var ErrNotEmpty = errors.New("the database has been used already, and a restore overwrites nothing")

func load(ctx context.Context, tx pgx.Tx, archive fs.FS, table string, columns []string) error {
	entry, err := archive.Open(table)
	if err != nil {
		return err
	}
	defer func() { _ = entry.Close() }()
	if _, err := tx.Exec(ctx, `TRUNCATE `+pgx.Identifier{table}.Sanitize()); err != nil {
		return err
	}
	// A damaged entry fails its checksum when its end is read, which fails the copy.
	_, err = tx.Conn().PgConn().CopyFrom(ctx, entry, `COPY `+copyTarget(table, columns)+` FROM STDIN (FORMAT binary)`)
	return err
}

// InUse reports whether a checkpoint service is connected to the database.
func InUse(ctx context.Context, conn *pgx.Conn) (used bool, err error) {
	err = conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = $1)`,
		applicationName).Scan(&used)
	return used, err
}

// Connect opens one connection, for work that needs no replica.
func Connect(ctx context.Context, databaseURL string) (*pgx.Conn, error) {
	config, err := parseURL(databaseURL)
	if err != nil {
		return nil, err
	}
	return pgx.ConnectConfig(ctx, config.ConnConfig)
}
