// Package snapshotfs reads a snapshot as a file system, without restoring it.
package snapshotfs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/files/snapshot"
)

const maxLinks = 16

// FS follows symlinks that stay inside the snapshot, and treats the others as missing. It is not for concurrent use.
type FS struct {
	ctx   context.Context
	store snapshot.Store
	id    string
	err   error
}

// New returns the file system of a snapshot.
func New(ctx context.Context, store snapshot.Store, id string) *FS {
	return &FS{ctx: ctx, store: store, id: id}
}

// Err returns the last failure of the store, which a search that skips unreadable files would hide.
func (f *FS) Err() error { return f.err }

func (f *FS) note(err error) error {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.err = err
	}
	return err
}

func (f *FS) resolve(name string) (string, *snapshot.Entry, error) {
	resolved, rest := "", strings.Split(name, "/")
	var entry *snapshot.Entry
	for links := 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		if next == "." {
			next = ""
		} else if next != "" && !fs.ValidPath(next) {
			return "", nil, fs.ErrNotExist
		}
		var err error
		entry, err = snapshot.Lookup(f.ctx, f.store, f.id, next)
		if err != nil {
			return "", nil, f.note(err)
		}
		rest = rest[1:]
		switch {
		case entry == nil || links > maxLinks || bytes.HasPrefix(entry.Target, []byte("/")):
			return "", nil, fs.ErrNotExist
		case entry.Kind == snapshot.Symlink:
			rest, links = append(strings.Split(string(entry.Target), "/"), rest...), links+1
		default:
			resolved = next
		}
	}
	return resolved, entry, nil
}

// Open implements fs.FS.
func (f *FS) Open(name string) (fs.File, error) {
	_, entry, err := f.resolve(name)
	if err != nil {
		return nil, err
	}
	return &file{fs: f, entry: entry, unread: entry.Blobs}, nil
}

// ReadLink implements fs.ReadLinkFS for a name with no symlink above it.
func (f *FS) ReadLink(name string) (string, error) {
	entry, err := f.lookUp(name)
	if err != nil || entry.Kind != snapshot.Symlink {
		return "", cmp.Or(err, fs.ErrInvalid)
	}
	return string(entry.Target), nil
}

// Lstat implements fs.ReadLinkFS for a name with no symlink above it.
func (f *FS) Lstat(name string) (fs.FileInfo, error) {
	entry, err := f.lookUp(name)
	if err != nil {
		return nil, err
	}
	return info{entry}, nil
}

func (f *FS) lookUp(name string) (*snapshot.Entry, error) {
	if name == "." {
		name = ""
	} else if !fs.ValidPath(name) {
		return nil, fs.ErrNotExist
	}
	entry, err := snapshot.Lookup(f.ctx, f.store, f.id, name)
	if entry == nil {
		return nil, cmp.Or(f.note(err), fs.ErrNotExist)
	}
	return entry, nil
}

// ReadDir implements fs.ReadDirFS.
func (f *FS) ReadDir(name string) ([]fs.DirEntry, error) {
	resolved, _, err := f.resolve(name)
	if err != nil {
		return nil, err
	}
	entries, err := snapshot.ReadDir(f.ctx, f.store, f.id, resolved)
	listed := make([]fs.DirEntry, len(entries))
	for i, entry := range entries {
		listed[i] = fs.FileInfoToDirEntry(info{entry})
	}
	return listed, f.note(err)
}

type file struct {
	fs     *FS
	entry  *snapshot.Entry
	unread [][]byte
	data   []byte
}

func (f *file) Stat() (fs.FileInfo, error) { return info{f.entry}, nil }
func (f *file) Close() error               { return nil }

func (f *file) Read(p []byte) (int, error) {
	if f.entry.Kind != snapshot.File {
		return 0, fs.ErrInvalid
	}
	for len(f.data) == 0 {
		if len(f.unread) == 0 {
			return 0, io.EOF
		}
		blobs, err := f.fs.store.Get(f.fs.ctx, f.unread[:1])
		if err != nil {
			return 0, f.fs.note(err)
		}
		f.data, f.unread = blobs[0].Data, f.unread[1:]
	}
	n := copy(p, f.data)
	f.data = f.data[n:]
	return n, nil
}

type info struct{ entry *snapshot.Entry }

func (i info) Name() string       { return string(i.entry.Name) }
func (i info) Size() int64        { return i.entry.Size }
func (i info) ModTime() time.Time { return time.Time{} }
func (i info) IsDir() bool        { return i.entry.Kind == snapshot.Folder }
func (i info) Sys() any           { return nil }

func (i info) Mode() fs.FileMode {
	mode := fs.FileMode(i.entry.Mode).Perm()
	switch i.entry.Kind {
	case snapshot.Folder:
		return mode | fs.ModeDir
	case snapshot.Symlink:
		return mode | fs.ModeSymlink
	}
	return mode
}
