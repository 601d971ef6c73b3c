// Package treecopy knows how a plain copy of a folder has changed, as an overlay's upper folder would show.
//
// It compares each entry's inode and change time, which no program can set, with those that it had when it was copied.
// While a watch is on, the kernel's events take the place of that comparison. It needs a file system that tells "a" from "A".
package treecopy

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// clockTick is longer than the kernel's coarse clock stands still. Two writes within it can leave the same change time.
	clockTick = 25 * time.Millisecond
	// mostEvents bounds the paths that events may add before a comparison drops those of files that came and went.
	mostEvents = 10000
)

// stamp changes whenever an entry does.
type stamp struct {
	inode             uint64
	mode              uint32
	modified, changed int64
}

func (s stamp) isFolder() bool { return s.mode&unix.S_IFMT == unix.S_IFDIR }

// Copy is a copied folder. It is not safe for concurrent use.
type Copy struct {
	dir string
	// folders holds the entries of each of the original's folders. The top one is ".".
	folders map[string]map[string]stamp
	// newest is the latest change time among them.
	newest int64

	// changed holds the paths that may differ from the original. Each stands for all that is under it.
	changed map[string]bool
	// kept lists the folders that were still the original's at the last comparison.
	kept []string
	// watch is set while the last comparison and its events add up to every change.
	watch  *watch
	events int
}

// ErrCoarseTimes means that the file system's times cannot show a change.
var ErrCoarseTimes = errors.New("the file system keeps only whole seconds")

// Track starts to follow a folder that has just been copied, and that nothing else is writing to.
func Track(dir string) (*Copy, error) {
	c := &Copy{dir: dir, folders: map[string]map[string]stamp{}, changed: map[string]bool{}}
	if err := c.recordFolder("."); err != nil {
		return nil, err
	}
	if c.newest%int64(time.Second) == 0 {
		return nil, ErrCoarseTimes
	}
	c.settle()
	return c, nil
}

// settle starts over with a copy that equals the original. It returns once any further write is sure to show.
func (c *Copy) settle() {
	clear(c.changed)
	c.kept = slices.Collect(maps.Keys(c.folders))
	time.Sleep(min(time.Until(time.Unix(0, c.newest).Add(clockTick)), clockTick))
}

// list returns the stamps of a folder's entries. It follows no symlink in the last part of the name.
func (c *Copy) list(folder string) (map[string]stamp, error) {
	dir, err := os.OpenFile(filepath.Join(c.dir, folder), os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return nil, err
	}
	entries, fd := make(map[string]stamp, len(names)), int(dir.Fd())
	for _, name := range names {
		entries[name], err = stampAt(fd, name)
		if errors.Is(err, fs.ErrNotExist) {
			delete(entries, name)
		} else if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func stampAt(dir int, name string) (stamp, error) {
	var st unix.Stat_t
	err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	//nolint:unconvert // The mode has 16 bits on macOS.
	return stamp{inode: st.Ino, mode: uint32(st.Mode), modified: st.Mtim.Nano(), changed: st.Ctim.Nano()}, err
}

func (c *Copy) recordFolder(folder string) error {
	entries, err := c.list(folder)
	c.folders[folder] = entries
	for name, now := range entries {
		c.newest = max(c.newest, now.changed)
		if now.isFolder() && err == nil {
			err = c.recordFolder(path.Join(folder, name))
		}
	}
	return err
}

// compare finds the changes by looking at every entry of the original's folders. It reads no file.
func (c *Copy) compare() error {
	clear(c.changed)
	c.kept = nil
	return c.compareFolder(".")
}

func (c *Copy) compareFolder(folder string) error {
	entries, err := c.list(folder)
	if err != nil {
		return err
	}
	c.kept = append(c.kept, folder)
	original := c.folders[folder]
	for name := range original {
		if _, present := entries[name]; !present {
			c.changed[path.Join(folder, name)] = true
		}
	}
	for name, now := range entries {
		was := original[name]
		if !now.isFolder() && now == was {
			continue
		}
		// A folder that cannot be listed counts as changed, like one whose mode is new.
		entry := path.Join(folder, name)
		if !now.isFolder() || now.mode != was.mode || c.compareFolder(entry) != nil {
			c.changed[entry] = true
		}
	}
	return nil
}

// Changes returns every path that may differ from the original. Each stands for all that is under it.
func (c *Copy) Changes() ([]string, error) {
	if c.watch != nil {
		paths, complete := c.watch.read()
		before := len(c.changed)
		for _, name := range paths {
			c.changed[name] = true
		}
		c.events += len(c.changed) - before
		if !complete || c.events > mostEvents {
			c.Unwatch()
		}
	}
	if c.watch == nil {
		if err := c.compare(); err != nil {
			return nil, err
		}
	}
	return slices.Collect(maps.Keys(c.changed)), nil
}

// Watch lets later calls of Changes use events, if the system has watches to spare. Nothing may have written to the copy
// since Track, Revert or Changes.
//
// Events miss two things: a write through a hard link that is made after this call, and one through a memory mapping
// that is still open. If either may have happened, call Unwatch before Changes.
func (c *Copy) Watch() {
	if c.watch == nil {
		c.watch, c.events = startWatch(c.dir, c.kept), 0
	}
}

// Unwatch frees the watch, if there is one.
func (c *Copy) Unwatch() {
	if c.watch != nil {
		c.watch.stop()
		c.watch = nil
	}
}

// Move renames the copy.
func (c *Copy) Move(dir string) error {
	c.Unwatch()
	err := os.Rename(c.dir, dir)
	if err == nil {
		c.dir = dir
	}
	return err
}

// Revert makes the copy equal the original again, times included. Nothing else may be writing to it. It calls remove
// for each path that has changed, and then recopy if the original has that path. After an error the copy is of no use.
func (c *Copy) Revert(remove, recopy func(name string) error) error {
	c.Unwatch()
	if err := c.compare(); err != nil {
		return err
	}
	for name := range c.changed {
		if err := remove(name); err != nil {
			return err
		}
		if _, original := c.folders[path.Dir(name)][path.Base(name)]; !original {
			continue
		}
		if err := recopy(name); err != nil {
			return err
		}
		if err := c.record(name); err != nil {
			return err
		}
	}
	for _, folder := range c.kept[1:] {
		modified := time.Unix(0, c.folders[path.Dir(folder)][path.Base(folder)].modified)
		if err := os.Chtimes(filepath.Join(c.dir, folder), time.Time{}, modified); err != nil {
			return err
		}
	}
	c.settle()
	return nil
}

func (c *Copy) record(name string) error {
	now, err := stampAt(unix.AT_FDCWD, filepath.Join(c.dir, name))
	if err != nil {
		return err
	}
	c.folders[path.Dir(name)][path.Base(name)], c.newest = now, max(c.newest, now.changed)
	if now.isFolder() {
		return c.recordFolder(name)
	}
	return nil
}
