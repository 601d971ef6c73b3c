package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// errStoreLacksBlobs means that files known from the stat cache have to be read after all. The cache has forgotten them.
var errStoreLacksBlobs = errors.New("the store lacks content that was not read")

// walker is one pass over a folder. It opens each name relative to its parent's descriptor and without following it,
// so a process that swaps a folder for a symlink meanwhile cannot lead it outside.
type walker struct {
	Options
	root    *os.Root
	writer  *writer
	kind    captureKind
	helpers chan struct{}

	entries, bytes atomic.Int64

	mu     sync.Mutex
	seen   []string // The paths of files.
	unread [][]byte // The hashes that came from the stat cache.
}

func (w *walker) run(ctx context.Context, base *Entry, only selection) (string, error) {
	dir, err := w.root.Open(".")
	if err != nil {
		return "", err
	}
	defer func() { _ = dir.Close() }()
	entries, err := w.folder(ctx, dir, "", 0, base, only)
	if err != nil {
		return "", err
	}
	missing, err := w.writer.store.FindMissing(ctx, w.unread)
	if err != nil {
		return "", err
	}
	if absent := setOf(missing); len(absent) > 0 {
		w.Cache.forget(func(_ string, file cachedFile) bool {
			return slices.ContainsFunc(file.blobs, func(hash []byte) bool { return absent[string(hash)] })
		})
		return "", errStoreLacksBlobs
	}
	if (only == nil || w.kind == listed) && w.Cache.size() > len(w.seen)+len(w.seen)/4 {
		slices.Sort(w.seen)
		w.Cache.forget(func(path string, _ cachedFile) bool {
			_, present := slices.BinarySearch(w.seen, path)
			return !present
		})
	}
	return w.writer.finish(ctx, entries)
}

// folder returns base's entries, overlaid with what is in dir.
func (w *walker) folder(ctx context.Context, dir *os.File, path string, depth int, base *Entry, only selection) ([]*Entry, error) {
	inherited, err := w.writer.store.entries(ctx, base)
	if err != nil {
		return nil, err
	}
	names := slices.Collect(maps.Keys(only))
	if only == nil {
		names, err = dir.Readdirnames(-1)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if depth >= MaxDepth && len(names) > 0 {
		return nil, errTooDeep
	}
	if w.entries.Add(int64(len(names))) > MaxEntries {
		return nil, errTooManyEntries
	}
	slices.Sort(names)

	found := make([]*Entry, len(names))
	fd := int(dir.Fd())
	var subfolders errgroup.Group
	for i, name := range names {
		at := place{dir: fd, name: name, path: join(path, name)}
		if w.excludes(at.path) {
			found[i] = find(inherited, name)
			continue
		}
		var st unix.Stat_t
		err = retry(func() error { return unix.Fstatat(fd, name, &st, unix.AT_SYMLINK_NOFOLLOW) })
		if err == nil {
			at.mode = uint32(st.Mode) & 0o777 //nolint:unconvert // It has 16 bits on macOS.
			switch st.Mode & unix.S_IFMT {
			case unix.S_IFREG:
				found[i], err = w.file(ctx, at, stampOf(&st))
			case unix.S_IFLNK:
				found[i], err = readSymlink(at)
			case unix.S_IFDIR:
				err = w.share(&subfolders, func() (err error) {
					found[i], err = w.subfolder(ctx, at, depth+1, find(inherited, name), only[name])
					return at.explain(err)
				})
			}
		}
		err = at.explain(err)
		if err != nil {
			break
		}
	}
	if err := cmp.Or(subfolders.Wait(), err); err != nil {
		return nil, err
	}
	if len(inherited) == 0 {
		return slices.DeleteFunc(found, func(e *Entry) bool { return e == nil }), nil
	}
	edits := make(map[string]*Entry, len(names))
	for i, name := range names {
		edits[name] = found[i]
	}
	return overlaid(inherited, edits), nil
}

// share runs work on another goroutine if one is free, and otherwise at once.
func (w *walker) share(group *errgroup.Group, work func() error) error {
	select {
	case w.helpers <- struct{}{}:
		group.Go(func() error {
			defer func() { <-w.helpers }()
			return work()
		})
		return nil
	default:
		return work()
	}
}

// place is a name in an open folder.
type place struct {
	dir        int
	name, path string
	mode       uint32
}

// explain names the place in a system call's error. Something that has just been removed or replaced is no error.
func (p place) explain(err error) error {
	errno, ok := err.(unix.Errno) //nolint:errorlint // A wrapped one comes from elsewhere, such as the store.
	switch {
	case !ok:
		return err
	case errno == unix.ENOENT || errno == unix.ENOTDIR || errno == unix.ELOOP || errno == unix.ENXIO:
		return nil
	}
	return &fs.PathError{Op: "read", Path: QuotePath(p.path), Err: err}
}

func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// open opens a file or folder whose owner needs the permission bits in need, granting them until done is called.
func (w *walker) open(at place, flags int, need uint32) (file *os.File, done func(), err error) {
	relock := func() {}
	if at.mode&need != need && !w.Foreign && os.Geteuid() != 0 && w.root.Chmod(at.path, fs.FileMode(at.mode|need)) == nil {
		relock = func() { _ = w.root.Chmod(at.path, fs.FileMode(at.mode)) }
	}
	var fd int
	if err := retry(func() (err error) {
		fd, err = unix.Openat(at.dir, at.name, flags|unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		return err
	}); err != nil {
		relock()
		return nil, nil, err
	}
	file = os.NewFile(uintptr(fd), at.path)
	return file, func() { _ = file.Close(); relock() }, nil
}

func (w *walker) subfolder(ctx context.Context, at place, depth int, base *Entry, only selection) (*Entry, error) {
	dir, done, err := w.open(at, unix.O_DIRECTORY, 0o500)
	if err != nil {
		return nil, err
	}
	defer done()
	switch {
	case w.kind == overlay && isOpaque(dir):
		base = nil
	case w.kind == plain && (only == nil || !isFolder(base)):
		base, only = nil, nil
	}
	entries, err := w.folder(ctx, dir, at.path, depth, base, only)
	if err != nil {
		return nil, err
	}
	if w.Foreign {
		at.mode = gitPermissions(Folder, at.mode)
	}
	return w.writer.folder(ctx, at.name, at.mode, entries)
}

func isOpaque(dir *os.File) bool {
	for _, attribute := range [...]string{"user.overlay.opaque", "trusted.overlay.opaque"} {
		var value [1]byte
		if n, err := unix.Fgetxattr(int(dir.Fd()), attribute, value[:]); err == nil && n == 1 && value[0] == 'y' {
			return true
		}
	}
	return false
}

func readSymlink(at place) (*Entry, error) {
	target := make([]byte, maxLinkSize)
	n, err := unix.Readlinkat(at.dir, at.name, target)
	if errors.Is(err, unix.EINVAL) {
		return nil, nil // It is no longer a symlink.
	}
	if err != nil {
		return nil, err
	}
	return &Entry{Name: []byte(at.name), Kind: Symlink, Target: slices.Clone(target[:n])}, nil
}

func (w *walker) file(ctx context.Context, at place, now stamp) (*Entry, error) {
	if w.bytes.Add(now.size) > w.maxBytes() {
		return nil, errTooManyBytes(w.maxBytes())
	}
	entry := &Entry{Name: []byte(at.name), Kind: File, Mode: at.mode}
	if w.Foreign {
		entry.Mode = gitPermissions(File, at.mode)
	}
	blobs, known := w.Cache.lookup(at.path, now)
	if w.Cache != nil {
		w.mu.Lock()
		w.seen = append(w.seen, at.path)
		if known {
			w.unread = append(w.unread, blobs...)
		}
		w.mu.Unlock()
	}
	if known {
		entry.Size, entry.Blobs = now.size, blobs
		return entry, nil
	}

	started := time.Now()
	// Without O_NONBLOCK, a FIFO that has just taken the file's place would hang the open.
	file, done, err := w.open(at, unix.O_NONBLOCK|unix.O_NOCTTY, 0o400)
	if err != nil {
		return nil, err
	}
	defer done()
	var st unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, err
	}
	opened := stampOf(&st)
	if w.bytes.Add(opened.size-now.size) > w.maxBytes() {
		return nil, errTooManyBytes(w.maxBytes())
	}
	if err := w.read(ctx, file, opened.size, entry); err != nil {
		return nil, err
	}
	if entry.Size == opened.size && started.After(opened.settles()) {
		w.Cache.remember(at.path, cachedFile{opened, entry.Blobs})
	}
	return entry, nil
}

// read stores at most size bytes, so that a file that keeps growing does not keep the capture going.
func (w *walker) read(ctx context.Context, file io.Reader, size int64, entry *Entry) error {
	for entry.Size < size {
		chunk := make([]byte, min(chunkSize, size-entry.Size))
		n, err := io.ReadFull(file, chunk)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			size = 0
		} else if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		hash, err := w.writer.add(ctx, chunk[:n])
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		entry.Size, entry.Blobs = entry.Size+int64(n), append(entry.Blobs, hash)
	}
	return nil
}
