package workspace

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/piharness/pi-harness/internal/files/pathname"
)

const (
	// outputFolder, in $TMPDIR, holds the newest outputs that were too long to show.
	outputFolder = "pi-harness-output"
	outputsKept  = 8
)

// TempFiles reads the workspace's $TMPDIR. Commands can write there, so no name or symlink may lead out of it.
type TempFiles struct {
	// Path is the folder as commands see it.
	Path string
	root *os.Root
}

// Open implements fs.FS.
func (t *TempFiles) Open(name string) (fs.File, error) {
	file, err := openPlain(t.root, name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	return file, nil
}

// Close releases the folder.
func (t *TempFiles) Close() { _ = t.root.Close() }

func (w *Workspace) openTemp() (temp *TempFiles, err error) {
	err = w.locked(func() error {
		if err := w.makeDir(); err != nil {
			return err
		}
		mount := w.scratch("tmp", "")
		if err := makeFolders(mount); err != nil {
			return err
		}
		root, err := os.OpenRoot(mount.Source)
		temp = &TempFiles{Path: mount.Target, root: root}
		return err
	})
	return temp, err
}

// InTemp opens $TMPDIR for a path that commands see under it, and returns the path's name there. For any other path
// it returns ErrOutside.
func (w *Workspace) InTemp(path string) (*TempFiles, string, error) {
	temp, err := w.openTemp()
	if err != nil {
		return nil, "", err
	}
	path = filepath.Clean(os.Expand(path, func(name string) string {
		if name == "TMPDIR" {
			return temp.Path
		}
		return "$" + name
	}))
	name, err := filepath.Rel(temp.Path, path)
	if err != nil || !pathname.Within(path, temp.Path) {
		temp.Close()
		return nil, "", ErrOutside
	}
	return temp, name, nil
}

// SaveOutput keeps text in $TMPDIR for a while, and returns its path as commands see it.
func (w *Workspace) SaveOutput(name, text string) (string, error) {
	w.dropOldOutputs()
	file, path, err := w.createTemp(outputFolder, name)
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(text)
	return path, errors.Join(err, file.Close())
}

// dropOldOutputs makes room for one more. If it fails, old outputs stay.
func (w *Workspace) dropOldOutputs() {
	temp, err := w.openTemp()
	if err != nil {
		return
	}
	defer temp.Close()
	entries, _ := fs.ReadDir(temp, outputFolder)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(modified(b), modified(a)) })
	for _, old := range entries[min(len(entries), outputsKept-1):] {
		_ = temp.root.Remove(filepath.Join(outputFolder, old.Name()))
	}
}

// createTemp makes a new file in a folder of $TMPDIR, and also returns its path as commands see it.
func (w *Workspace) createTemp(folder, name string) (*os.File, string, error) {
	temp, err := w.openTemp()
	if err != nil {
		return nil, "", err
	}
	defer temp.Close()
	if err := temp.root.MkdirAll(folder, 0o755); err != nil {
		return nil, "", err
	}
	name = filepath.Join(folder, name)
	_ = temp.root.Remove(name) // a command may have put a link there
	file, err := temp.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	return file, filepath.Join(temp.Path, name), err
}

func modified(entry fs.DirEntry) int64 {
	info, err := entry.Info()
	if err != nil {
		return 0
	}
	return info.ModTime().UnixNano()
}
