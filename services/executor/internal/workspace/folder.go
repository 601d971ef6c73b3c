package workspace

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

var errSpecialFile = errors.New("not a regular file")

// openPlain opens only a regular file or a folder, and does not wait for a FIFO's other end.
func openPlain(root *os.Root, name string, flags int) (*os.File, error) {
	file, err := root.OpenFile(name, flags|syscall.O_NONBLOCK, 0o644)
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
	return file, nil
}
