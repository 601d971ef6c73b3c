// Package tempdir makes temporary folders that do not pile up when processes are killed.
//
// A process locks each folder for as long as it uses it. Before its first, it removes those that nobody has locked.
package tempdir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

const prefix = "pi-harness-temp-"

var swept sync.Once

// Make returns a private folder, which remove deletes. Its name includes kind.
func Make(kind string) (path string, remove func(), err error) {
	swept.Do(func() { sweep(os.TempDir()) })
	for {
		path, err = os.MkdirTemp("", prefix+kind+"-")
		if err != nil {
			return "", nil, err
		}
		folder, err := lock(path)
		if errors.Is(err, syscall.EWOULDBLOCK) || errors.Is(err, os.ErrNotExist) {
			continue // Another process's sweep came between making it and locking it.
		}
		// On a file system with no locks, no sweep gets one either.
		return path, func() {
			_ = os.RemoveAll(path)
			_ = folder.Close()
		}, nil
	}
}

// lock takes a folder of this user's until the file is closed.
func lock(path string) (*os.File, error) {
	folder, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	var info os.FileInfo
	err = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		// Whoever had the lock before may have removed the folder.
		info, err = os.Lstat(path)
	}
	if err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		err = os.ErrPermission
	}
	if err != nil {
		_ = folder.Close()
		return nil, err
	}
	return folder, nil
}

func sweep(parent string) {
	entries, _ := os.ReadDir(parent) // Make reports a temporary directory that cannot be used.
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		path := filepath.Join(parent, entry.Name())
		if folder, err := lock(path); err == nil {
			_ = os.RemoveAll(path)
			_ = folder.Close()
		}
	}
}
