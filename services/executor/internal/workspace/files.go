package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/piharness/pi-harness/internal/files/pathname"
	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// ErrOutside means that a path leads out of the workspace.
var ErrOutside = errors.New("the path is outside the workspace")

// Rel turns a path that is relative to the workspace, or absolute under it, into a name for FS.
func (w *Workspace) Rel(name string) (string, error) {
	clean := filepath.Clean(name)
	if filepath.IsAbs(clean) {
		w.mu.Lock()
		roots := []string{w.path(), w.checkout()}
		w.mu.Unlock()
		for _, root := range roots {
			if pathname.Within(clean, root) {
				return filepath.Rel(root, clean)
			}
		}
	}
	if !filepath.IsLocal(clean) {
		return "", fmt.Errorf("%s: %w", name, ErrOutside)
	}
	return clean, nil
}

// FS reads the workspace and its layers. No name or symlink leads out of it.
func (w *Workspace) FS() fs.FS { return files{w} }

type files struct{ w *Workspace }

// view returns the root in which to look a name up. The shared base serves until the workspace has files of its own,
// except for what might be in a layer or list one.
func (f files) view(name string) (root *os.Root, err error) {
	w := f.w
	err = w.locked(func() error {
		if !w.own && w.snapshot == w.base.snapshot {
			root = w.base.root
			if len(w.layers)+len(w.products) == 0 {
				return nil
			}
			if info, err := root.Stat(name); err == nil && info.Mode().IsRegular() {
				return nil
			}
		}
		err := w.materialize(context.Background())
		root = w.root
		return err
	})
	return root, err
}

func (f files) Open(name string) (fs.File, error) {
	root, err := f.view(name)
	if err != nil {
		return nil, err
	}
	file, err := openPlain(root, name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (f files) Stat(name string) (fs.FileInfo, error) {
	root, err := f.view(name)
	if err != nil {
		return nil, err
	}
	return root.Stat(name)
}

func (f files) Lstat(name string) (fs.FileInfo, error) {
	root, err := f.view(name)
	if err != nil {
		return nil, err
	}
	return root.Lstat(name)
}

func (f files) ReadLink(name string) (string, error) {
	root, err := f.view(name)
	if err != nil {
		return "", err
	}
	return root.Readlink(name)
}

func (w *Workspace) change(ctx context.Context, f func(*os.Root) error) error {
	return w.locked(func() error {
		if err := w.materialize(ctx); err != nil {
			return err
		}
		w.dirty = true
		return f(w.root)
	})
}

// WriteFile makes the file's folders as needed, and keeps the mode of a file that exists.
func (w *Workspace) WriteFile(ctx context.Context, name string, data []byte) error {
	return w.change(ctx, func(root *os.Root) error {
		if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
			return err
		}
		file, err := openPlain(root, name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
		if err != nil {
			return err
		}
		_, err = file.Write(data)
		return errors.Join(err, file.Close())
	})
}

// StartingNames returns the names in a folder of the task's starting tree, or none if they cannot be read.
func (w *Workspace) StartingNames(ctx context.Context, dir string) map[string]bool {
	if dir == "." {
		dir = ""
	}
	entries, _ := snapshot.ReadDir(ctx, w.store, w.spec.Environment.GetBaseSnapshot(), dir)
	names := map[string]bool{}
	for _, entry := range entries {
		names[string(entry.Name)] = true
	}
	return names
}
