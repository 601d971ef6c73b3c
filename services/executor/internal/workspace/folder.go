package workspace

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

var errSpecialFile = errors.New("not a regular file")

// folder opens files. No name or symlink leads out of it.
type folder struct {
	*os.Root
	dir *os.File
}

func openFolder(path string) (*folder, error) {
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	dir, err := root.Open(".")
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return &folder{root, dir}, nil
}

func (f *folder) Close() error { return errors.Join(f.dir.Close(), f.Root.Close()) }

// plainFile is a regular file or a folder, with what it was when it was opened.
type plainFile struct {
	*os.File
	info fs.FileInfo
}

func (f *plainFile) Stat() (fs.FileInfo, error) { return f.info, nil }

// openPlain opens only a regular file or a folder, and does not wait for a FIFO's other end.
func (f *folder) openPlain(name string, flags int) (*plainFile, error) {
	if flags == os.O_RDONLY {
		// A folder is left to os.Root, whose listings look at each entry without a path that could be led astray.
		if file := f.openDirect(name, syscall.O_NONBLOCK); file != nil {
			if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
				return &plainFile{file, info}, nil
			}
			_ = file.Close()
		}
	}
	file, err := f.OpenFile(name, flags|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		err = &fs.PathError{Op: "open", Path: name, Err: errSpecialFile}
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return &plainFile{file, info}, nil
}
