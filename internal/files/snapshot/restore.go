package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/piharness/pi-harness/internal/files/pathname"
)

// worthSeeding is the number of files from which waiting for their stamps to settle beats reading them again.
const worthSeeding = 500

// Restore moves dir from the snapshot that it holds to another, touching only what differs. An empty or missing dir
// holds "". Nothing else may write to dir meanwhile. The trees are checked before anything is touched, and nothing is
// written outside dir. After an error dir holds neither snapshot.
func Restore(ctx context.Context, store Store, dir, from, to string, opts Options) error {
	s := cached(store)
	changes, err := s.diff(ctx, from, to, opts.excludes)
	if err != nil {
		return fmt.Errorf("restore the files: %w", err)
	}
	var size int64
	for _, change := range changes {
		if change.New.GetKind() == File {
			size += change.New.Size
			if size > opts.maxBytes() {
				return errTooManyBytes(opts.maxBytes())
			}
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	r := restorer{Options: opts, store: s, root: root}
	if err := r.run(ctx, changes); errors.Is(err, unix.ENAMETOOLONG) || errors.Is(err, unix.EILSEQ) {
		return fmt.Errorf("%w: this file system cannot hold one of its names: %w", ErrInvalid, err)
	} else if err != nil {
		return fmt.Errorf("restore the files: %w", err)
	}
	return nil
}

type restorer struct {
	Options
	store Store
	root  *os.Root
}

func (r *restorer) run(ctx context.Context, changes []Change) error {
	const ownerAll = 0o700
	for _, change := range changes {
		if isFolder(change.Old) && change.Old.Mode&ownerAll != ownerAll {
			if err := r.root.Chmod(change.Path, ownerAll); err != nil {
				return err
			}
		}
	}
	// All removals come first, for file systems that take a removed "a" and an added "A" for one name.
	for _, change := range slices.Backward(changes) {
		holdsExcluded := slices.ContainsFunc(r.Exclude, func(path string) bool { return pathname.Within(path, change.Path) })
		if change.Old == nil || isFolder(change.Old) && (isFolder(change.New) || change.New == nil && holdsExcluded) {
			continue
		}
		if err := r.root.RemoveAll(change.Path); err != nil {
			return err
		}
	}
	var files []Change
	for _, change := range changes {
		var err error
		switch kind := change.New.GetKind(); {
		case kind == File:
			files = append(files, change)
		case kind == Symlink:
			err = r.create(change.Path, func() error { return r.root.Symlink(string(change.New.Target), change.Path) })
		case kind == Folder && !isFolder(change.Old):
			err = r.create(change.Path, func() error { return r.makeFolder(change.Path) })
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	if err := r.writeAll(ctx, files); err != nil {
		return err
	}
	for _, change := range slices.Backward(changes) {
		if isFolder(change.New) && (!isFolder(change.Old) || change.Old.Mode != change.New.Mode || change.New.Mode&ownerAll != ownerAll) {
			if err := r.root.Chmod(change.Path, fs.FileMode(change.New.Mode)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *restorer) makeFolder(path string) error {
	err := r.root.Mkdir(path, 0o700)
	if errors.Is(err, fs.ErrExist) {
		if info, statErr := r.root.Lstat(path); statErr == nil && info.IsDir() {
			return nil
		}
	}
	return err
}

// create clears away what snapshots do not record, such as a FIFO, if it is in the way.
func (r *restorer) create(path string, attempt func() error) error {
	err := attempt()
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	if info, statErr := r.root.Lstat(path); statErr == nil && info.Mode().IsRegular() {
		return fmt.Errorf("%s already exists: this file system may not tell its name from another's", QuotePath(path))
	}
	if err := r.root.RemoveAll(path); err != nil {
		return err
	}
	return attempt()
}

func (r *restorer) writeAll(ctx context.Context, files []Change) error {
	var stamps []stamp
	if r.Cache != nil && len(files) >= worthSeeding {
		stamps = make([]stamp, len(files))
	}
	group, groupCtx := errgroup.WithContext(ctx)
	share := max(256, len(files)/min(8, 2*runtime.GOMAXPROCS(0))+1)
	for start := 0; start < len(files); start += share {
		end := min(start+share, len(files))
		group.Go(func() error {
			if stamps == nil {
				return r.write(groupCtx, files[start:end], nil)
			}
			return r.write(groupCtx, files[start:end], stamps[start:end])
		})
	}
	if err := group.Wait(); err != nil || stamps == nil {
		return err
	}
	// Nobody else writes until Restore returns, so once the clock has ticked these stamps are proof.
	time.Sleep(30 * time.Millisecond)
	now := time.Now()
	for i, s := range stamps {
		if now.After(s.settles()) {
			r.Cache.remember(files[i].Path, cachedFile{s, files[i].New.Blobs})
		}
	}
	return nil
}

func (r *restorer) write(ctx context.Context, files []Change, stamps []stamp) error {
	entries := make([]*Entry, len(files))
	for i, change := range files {
		entries[i] = change.New
	}
	var file *os.File
	// Neighbours share a handle on their folder, which spares each a walk from the root.
	var folder *os.Root
	var folderPath string
	closeFolder := func() {
		if folder != nil {
			_ = folder.Close()
		}
	}
	defer func() { _ = file.Close(); closeFolder() }()
	return Stream(ctx, r.store, entries, func(p Piece) error {
		change := files[p.Index]
		if p.First {
			dir, name := path.Split(change.Path)
			if folder == nil || dir != folderPath {
				opened, err := r.root.OpenRoot(dir + ".")
				if err != nil {
					return err
				}
				closeFolder()
				folder, folderPath = opened, dir
			}
			if err := r.create(change.Path, func() (err error) {
				file, err = folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
				return err
			}); err != nil {
				return err
			}
		}
		if _, err := file.Write(p.Data); err != nil || !p.Last {
			return err
		}
		if err := file.Chmod(fs.FileMode(change.New.Mode)); err != nil {
			return err
		}
		if stamps != nil {
			var st unix.Stat_t
			if err := unix.Fstat(int(file.Fd()), &st); err != nil {
				return err
			}
			stamps[p.Index] = stampOf(&st)
		}
		return file.Close()
	})
}
