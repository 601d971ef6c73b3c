package workspace

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/piharness/pi-harness/internal/platform/sleep"
	"github.com/piharness/pi-harness/internal/tools/packages/registry"
)

const (
	// sharedLifetime is how long a build cache or the result of a setup is kept after its last use.
	sharedLifetime = 7 * 24 * time.Hour
	// taskLifetime is that of a task's own build cache. An executor is not told when a task ends.
	taskLifetime  = time.Hour
	sweepInterval = 10 * time.Minute
	lockRetry     = 20 * time.Millisecond
)

// disk lays out Options.Dir. A manager has a folder under live/, which it keeps locked, so that one with no lock is a
// dead manager's. Folders under shared/ outlive their managers.
type disk struct {
	dir  string
	log  *slog.Logger
	stop context.CancelFunc
	work sync.WaitGroup

	mu     sync.Mutex
	own    *os.File
	closed bool
}

func openDisk(dir string, log *slog.Logger) (*disk, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	d := &disk{dir: dir, log: log, stop: stop}
	d.work.Go(func() {
		for {
			d.sweep()
			if !sleep.For(ctx, sweepInterval) {
				return
			}
		}
	})
	return d, nil
}

func lockFolder(path string, how int) (*os.File, error) {
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(folder.Fd()), how); err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

// newFolder makes a folder that nothing has used before. It works after the disk has been wiped too.
func (d *disk) newFolder(kind string) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return "", errClosed
	}
	if d.own == nil || !exists(d.own.Name()) {
		if err := d.claim(); err != nil {
			return "", err
		}
	}
	return os.MkdirTemp(d.own.Name(), kind)
}

func (d *disk) claim() error {
	live := filepath.Join(d.dir, "live")
	if err := os.MkdirAll(live, 0o700); err != nil {
		return err
	}
	// The lock on live/ keeps a sweep from finding the new folder before it is locked.
	guard, err := lockFolder(live, syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer func() { _ = guard.Close() }()
	path, err := os.MkdirTemp(live, "")
	if err != nil {
		return err
	}
	_ = d.own.Close()
	d.own, err = lockFolder(path, syscall.LOCK_EX)
	return err
}

// taskCache is the kind of shared folder that only one task can use.
const taskCache = "task"

func (d *disk) sharedPath(kind string, key ...string) string {
	return filepath.Join(d.dir, "shared", kind+"-"+digest(key...))
}

// shared returns the folder of a cache, and marks it as used.
func (d *disk) shared(kind string, key ...string) (string, error) {
	path := d.sharedPath(kind, key...)
	return path, errors.Join(os.MkdirAll(path, 0o700), markUsed(path))
}

func markUsed(path string) error { return os.Chtimes(path, time.Now(), time.Now()) }

// hold keeps a shared folder from the sweep until the file is closed.
func hold(path string) (*os.File, error) {
	folder, err := lockFolder(path, syscall.LOCK_SH)
	if err != nil {
		return nil, err
	}
	// This also finds out if a sweep has just taken it.
	if err := markUsed(path); err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

// lockShared waits until no one else, in any process, is filling a shared folder.
func lockShared(ctx context.Context, path string) (unlock func(), err error) {
	lock := flock.New(filepath.Join(path, "lock"))
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:16])
}

func (d *disk) sweep() {
	live := filepath.Join(d.dir, "live")
	var dead []*os.File
	if guard, err := lockFolder(live, syscall.LOCK_EX); err == nil {
		names, _ := guard.Readdirnames(0)
		for _, name := range names {
			if folder, err := lockFolder(filepath.Join(live, name), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
				dead = append(dead, folder)
			}
		}
		_ = guard.Close()
	}
	for _, folder := range dead {
		d.remove(folder.Name())
		_ = folder.Close()
	}
	entries, _ := os.ReadDir(filepath.Join(d.dir, "shared"))
	for _, entry := range entries {
		d.sweepShared(filepath.Join(d.dir, "shared", entry.Name()))
	}
}

func (d *disk) sweepShared(path string) {
	lifetime := sharedLifetime
	if strings.HasPrefix(filepath.Base(path), taskCache+"-") {
		lifetime = taskLifetime
	}
	folder, err := lockFolder(path, syscall.LOCK_EX|syscall.LOCK_NB)
	if err != nil {
		return
	}
	var trash string
	if info, err := folder.Stat(); err == nil && time.Since(info.ModTime()) > lifetime {
		// It is moved first, so that no one finds half of it.
		trash, err = d.newFolder("trash")
		if err == nil {
			_ = os.Rename(path, filepath.Join(trash, "old"))
		}
	}
	_ = folder.Close()
	d.remove(trash)
	if strings.HasPrefix(filepath.Base(path), packageCache+"-") {
		registry.Cache(path).Prune(sharedLifetime, packageCacheBytes)
	}
}

// discard removes a folder from newFolder in the background.
func (d *disk) discard(path string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if path != "" && !d.closed {
		d.work.Go(func() { d.remove(path) })
	}
}

func (d *disk) remove(path string) {
	if err := removeTree(path); err != nil {
		d.log.Warn("cannot remove a cached folder", "error", err)
	}
}

func (d *disk) close() error {
	d.mu.Lock()
	own := d.own
	d.own, d.closed = nil, true
	d.mu.Unlock()
	d.stop()
	d.work.Wait()
	if own == nil {
		return nil
	}
	return errors.Join(removeTree(own.Name()), own.Close())
}

// removeTree also removes folders that were left without permissions, as Go's module cache and overlayfs leave them.
func removeTree(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}

// diskUsed adds up the space that the files under a folder take.
func diskUsed(folder string) (bytes int64) {
	_ = filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return nil
	})
	return bytes
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
