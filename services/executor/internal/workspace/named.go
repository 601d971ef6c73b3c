package workspace

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

var errNameInUse = errors.New("another task, such as the one that this was forked from, is using this agent's folder")

// namedFolder makes an empty folder whose path depends only on the name. It is the caller's while the file is open.
func (d *disk) namedFolder(name ...string) (*os.File, error) {
	live := filepath.Join(d.dir, "live")
	path := filepath.Join(live, "named-"+digest(name...))
	trash, err := d.newFolder("trash") // This also makes live.
	if err != nil {
		return nil, err
	}
	defer d.discard(trash)
	guard, err := lockFolder(live, syscall.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer func() { _ = guard.Close() }()
	left, err := lockFolder(path, syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, errNameInUse
	}
	if err == nil {
		// An executor died with it.
		if err := errors.Join(os.Rename(path, filepath.Join(trash, "old")), left.Close()); err != nil {
			return nil, err
		}
	}
	if err := os.Mkdir(path, 0o700); err != nil {
		return nil, err
	}
	return lockFolder(path, syscall.LOCK_EX)
}

// discardNamed frees the name at once, and removes the folder in the background.
func (d *disk) discardNamed(folder *os.File) {
	// If this fails, the next user of the name or the sweep removes it.
	if trash, err := d.newFolder("trash"); err == nil {
		_ = os.Rename(folder.Name(), filepath.Join(trash, "old"))
		d.discard(trash)
	}
	_ = folder.Close()
}
