package checkpoint

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/piharness/pi-harness/services/checkpoint/internal/bucket"
	"github.com/piharness/pi-harness/services/checkpoint/internal/store"
)

// Contents describes a backup.
type Contents struct {
	Taken time.Time `json:"taken"`
	Tasks int64     `json:"tasks"`
	// Unfinished counts the tasks that had not ended.
	Unfinished int64 `json:"unfinished"`
}

func contentsOf(manifest *store.Manifest) Contents {
	return Contents{Taken: manifest.Taken, Tasks: manifest.Tasks, Unfinished: manifest.Unfinished}
}

// BucketVariable is the environment variable that holds Config.BucketURL.
const BucketVariable = bucket.Variable

// Backup writes a database, with the files in its bucket if it has one, to a file that only its owner can read, while tasks go on.
// It replaces an earlier backup at that path once the new one is whole, and never any other file.
func Backup(ctx context.Context, databaseURL, bucketURL, path string) (Contents, error) {
	objects, err := bucket.Open(bucketURL)
	if err != nil {
		return Contents{}, err
	}
	if info, err := os.Lstat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > 0 && CheckBackup(path) != nil) {
		return Contents{}, fmt.Errorf("%s exists and is not a backup: name another file", path)
	}
	conn, err := store.Connect(ctx, databaseURL)
	if err != nil {
		return Contents{}, err
	}
	defer func() { _ = conn.Close(ctx) }()
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return Contents{}, err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	manifest, err := store.Backup(ctx, conn, objects, draft)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return Contents{}, err
	}
	return contentsOf(manifest), os.Rename(draft.Name(), path)
}

// CheckBackup returns an error unless the file looks like a backup. Only a restore reads all of it.
func CheckBackup(path string) error {
	archive, _, err := openBackup(path)
	if err != nil {
		return err
	}
	return archive.Close()
}

func openBackup(path string) (*zip.ReadCloser, *store.Manifest, error) {
	notOurs := fmt.Errorf("%s is not a whole file from `pi-harness backup`; one from pg_dump needs pg_restore, as docs/storage.md shows", path)
	archive, err := zip.OpenReader(path)
	if errors.Is(err, zip.ErrFormat) {
		return nil, nil, notOurs
	} else if err != nil {
		return nil, nil, err
	}
	manifest, err := store.ReadManifest(archive)
	if err != nil {
		_ = archive.Close()
		return nil, nil, notOurs
	}
	return archive, manifest, nil
}

// ErrNotEmpty refuses a restore that would overwrite something.
var ErrNotEmpty = store.ErrNotEmpty

// Restore loads a backup into an empty database that no server is using. If it fails, it has changed nothing.
func Restore(ctx context.Context, databaseURL, path string) (Contents, error) {
	archive, manifest, err := openBackup(path)
	if err != nil {
		return Contents{}, err
	}
	defer func() { _ = archive.Close() }()
	if err := CheckUnused(ctx, databaseURL); err != nil {
		return Contents{}, err
	}
	conn, err := store.Connect(ctx, databaseURL)
	if err != nil {
		return Contents{}, err
	}
	defer func() { _ = conn.Close(ctx) }()
	return contentsOf(manifest), store.Restore(ctx, conn, archive, manifest)
}

// CheckUnused returns an error if the database cannot be reached, or a checkpoint service is connected to it.
func CheckUnused(ctx context.Context, databaseURL string) error {
	conn, err := store.Connect(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	// The connections of a server that has just stopped take a moment to go.
	for deadline := time.Now().Add(2 * time.Second); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if used, err := store.InUse(ctx, conn); err != nil || !used {
			return err
		}
	}
	return errors.New("a Pi-Harness server is using the database: stop it first")
}
