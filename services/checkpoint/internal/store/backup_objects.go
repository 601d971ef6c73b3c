package store

import (
	"archive/zip"
	"context"
	"fmt"
	"io/fs"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/piharness/pi-harness/services/checkpoint/internal/bucket"
)

// A backup holds the objects that its blobs name, since clean-up will delete them from the bucket in time.

const (
	objectsFolder = "objects/"
	// schemaWithObjects is the first whose blobs can be in a bucket.
	schemaWithObjects = 3
)

// eachObject visits the objects that blobs have. visit may use tx.
func eachObject(ctx context.Context, tx pgx.Tx, visit func(name string) error) error {
	for after := ""; ; {
		rows, _ := tx.Query(ctx, `SELECT object FROM blobs WHERE object > $1 ORDER BY object LIMIT $2`, after, blobsPerStatement)
		names, err := pgx.CollectRows(rows, pgx.RowTo[string])
		if err != nil || len(names) == 0 {
			return err
		}
		for _, name := range names {
			if err := visit(name); err != nil {
				return err
			}
		}
		after = names[len(names)-1]
	}
}

func backUpObjects(ctx context.Context, tx pgx.Tx, from *bucket.Bucket, archive *zip.Writer, taken time.Time) error {
	return eachObject(ctx, tx, func(name string) error {
		if from == nil {
			return ErrNoBucket
		}
		data, err := from.Get(ctx, name)
		if err != nil {
			return err
		}
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: objectsFolder + name, Method: zip.Store, Modified: taken})
		if err == nil {
			_, err = entry.Write(data)
		}
		return err
	})
}

// restoreObjects puts their bytes back in Postgres. The restored database then shares no object with the old one, and
// so cannot delete any of its files. A server with a bucket moves them out again, under new names.
func restoreObjects(ctx context.Context, tx pgx.Tx, archive fs.FS) error {
	if _, err := tx.Exec(ctx, `TRUNCATE loose_objects`); err != nil {
		return err
	}
	return eachObject(ctx, tx, func(name string) error {
		data, err := fs.ReadFile(archive, objectsFolder+name)
		if err != nil {
			return fmt.Errorf("load a large file: %w", err)
		}
		_, err = tx.Exec(ctx, `UPDATE blobs SET data = $2, object = NULL, object_size = NULL WHERE object = $1`, name, data)
		return err
	})
}
