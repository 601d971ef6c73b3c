package snapshot

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// An Object is a file that is not on disk, and whose ID never stands for other content, as in git.
type Object struct {
	Path, ID   string
	Executable bool
}

// ReadObjects passes the content of each object to take, in order. Several calls may run at once.
type ReadObjects func(ctx context.Context, objects []Object, take func(i int, size int64, content io.Reader) error) error

// CaptureObjects returns parent with the objects added. It reads only those that opts.Cache does not know or that the
// store lacks. Such a cache holds objects and no folder's files.
func CaptureObjects(ctx context.Context, store Store, parent string, objects []Object, read ReadObjects, opts Options) (string, error) {
	if len(objects) > MaxEntries {
		return "", errTooManyEntries
	}
	w := &walker{Options: opts, writer: &writer{store: cached(store)}}
	entries, err := w.knownObjects(ctx, objects)
	if err != nil {
		return "", err
	}
	var unread []Object
	var places []int
	for i, entry := range entries {
		if entry == nil {
			unread, places = append(unread, objects[i]), append(places, i)
		}
	}
	group, groupCtx := errgroup.WithContext(ctx)
	share := max(256, len(unread)/min(8, 2*runtime.GOMAXPROCS(0))+1)
	for start := 0; start < len(unread); start += share {
		group.Go(func() error {
			return read(groupCtx, unread[start:min(start+share, len(unread))], func(i int, size int64, content io.Reader) (err error) {
				entries[places[start+i]], err = w.object(groupCtx, unread[start+i], size, content)
				return err
			})
		})
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	if err := w.writer.flush(ctx); err != nil {
		return "", err
	}
	editor, used := NewEditor(w.writer.store, parent), make(map[string]bool, len(objects))
	for i, object := range objects {
		if object.Executable {
			entries[i].Mode = 0o755
		}
		editor.Set(object.Path, entries[i])
		used[object.ID] = true
	}
	if w.Cache.size() > len(used)+len(used)/4 {
		w.Cache.forget(func(id string, _ cachedFile) bool { return !used[id] })
	}
	return editor.Commit(ctx)
}

// knownObjects returns an entry for each object, or nil if it has to be read.
func (w *walker) knownObjects(ctx context.Context, objects []Object) ([]*Entry, error) {
	entries := make([]*Entry, len(objects))
	var hashes [][]byte
	for i, object := range objects {
		if file, known := w.Cache.get(object.ID); known {
			entries[i], hashes = &Entry{Kind: File, Mode: 0o644, Size: file.size, Blobs: file.blobs}, append(hashes, file.blobs...)
		}
	}
	missing, err := w.writer.store.FindMissing(ctx, hashes)
	if err != nil {
		return nil, err
	}
	absent := setOf(missing)
	for i, entry := range entries {
		if slices.ContainsFunc(entry.GetBlobs(), func(hash []byte) bool { return absent[string(hash)] }) {
			entries[i] = nil
		} else if w.bytes.Add(entry.GetSize()) > w.maxBytes() {
			return nil, errTooManyBytes(w.maxBytes())
		}
	}
	return entries, nil
}

func (w *walker) object(ctx context.Context, object Object, size int64, content io.Reader) (*Entry, error) {
	if w.bytes.Add(size) > w.maxBytes() {
		return nil, errTooManyBytes(w.maxBytes())
	}
	entry := &Entry{Kind: File, Mode: 0o644}
	if err := w.read(ctx, content, size, entry); err != nil {
		return nil, err
	}
	if entry.Size != size {
		return nil, fmt.Errorf("read %s: %w", QuotePath(object.Path), io.ErrUnexpectedEOF)
	}
	w.Cache.remember(object.ID, cachedFile{stamp{size: size}, entry.Blobs})
	return entry, nil
}
