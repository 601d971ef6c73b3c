package snapshot

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// files maps paths to content. "*" after a path makes it executable, "@" a symlink and "/" a folder. gone removes it.
type files map[string]string

const gone = "\x00gone"

func edited(t testing.TB, store Store, parent string, changes files) string {
	t.Helper()
	editor := NewEditor(store, parent)
	for path, content := range changes {
		if content == gone {
			editor.Set(path, nil)
		}
	}
	for path, content := range changes {
		switch name := path[:len(path)-1]; {
		case content == gone:
		case path[len(name)] == '*':
			editor.SetFile(name, 0o755, []byte(content))
		case path[len(name)] == '@':
			editor.Set(name, &Entry{Kind: Symlink, Target: []byte(content)})
		case path[len(name)] == '/':
			editor.MakeFolder(name, 0o755)
		default:
			editor.SetFile(path, 0o644, []byte(content))
		}
	}
	id, err := editor.Commit(t.Context())
	require.NoError(t, err)
	return id
}

func contents(t testing.TB, store Store, id string) files {
	t.Helper()
	changes, err := Diff(t.Context(), store, "", id)
	require.NoError(t, err)
	all := files{}
	for _, change := range changes {
		path := change.Path + map[string]string{"100755": "*", "120000": "@"}[gitMode(change.New)]
		require.NoError(t, ReadAll(t.Context(), store, []*Entry{change.New}, func(_ int, data []byte) error {
			all[path] = string(data)
			return nil
		}))
	}
	return all
}

func restored(t testing.TB, store Store, id string) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, Restore(t.Context(), store, dir, "", id, Options{}))
	return dir
}

// onDisk describes a folder without this package's help.
func onDisk(t require.TestingT, dir string) map[string]string {
	all := map[string]string{}
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		description := info.Mode().String()
		if info.Mode().IsRegular() {
			content, readErr := os.ReadFile(path)
			description, err = fmt.Sprintf("%s %x", description, newBlob(content).Hash), readErr
		} else if info.Mode()&fs.ModeSymlink != 0 {
			description, err = os.Readlink(path)
		}
		all[strings.TrimPrefix(path, dir)] = description
		return err
	}))
	return all
}

// meter counts the blobs that reach a store.
type meter struct {
	MemoryStore
	asked, put, got atomic.Int64
}

func (m *meter) FindMissing(ctx context.Context, hashes [][]byte) ([][]byte, error) {
	m.asked.Add(int64(len(hashes)))
	return m.MemoryStore.FindMissing(ctx, hashes)
}

func (m *meter) Put(ctx context.Context, blobs []*harnessv1.Blob) error {
	m.put.Add(int64(len(blobs)))
	return m.MemoryStore.Put(ctx, blobs)
}

func (m *meter) Get(ctx context.Context, hashes [][]byte) ([]*harnessv1.Blob, error) {
	m.got.Add(int64(len(hashes)))
	return m.MemoryStore.Get(ctx, hashes)
}
