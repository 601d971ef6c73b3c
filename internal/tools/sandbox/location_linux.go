package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/piharness/pi-harness/internal/files/pathname"
)

// location is a file as a command names it: a path from a folder or file that it has open, or an absolute path.
type location struct{ start, path string }

// locate returns what the caller means by name, relative to its descriptor dir.
func (t *trap) locate(dir int, name string) location {
	for _, descriptors := range []string{"/proc/self/fd/", "/dev/fd/"} {
		if rest, ok := strings.CutPrefix(name, descriptors); ok {
			number, path, _ := strings.Cut(rest, "/")
			if fd, err := strconv.Atoi(number); err == nil {
				return location{t.descriptorPath(fd), path}
			}
		}
	}
	if strings.HasPrefix(name, "/") {
		return location{"/", name}
	} else if dir == unix.AT_FDCWD {
		return location{t.proc() + "/cwd", name}
	}
	return location{t.descriptorPath(dir), name}
}

// split returns the folder that holds the file, and the file's name there.
func (l location) split() (location, string) {
	folder, name := filepath.Split(strings.TrimRight(l.path, "/"))
	return location{l.start, folder}, name
}

// open returns an O_PATH descriptor. It follows no link of /proc, since those of "self" would be the keeper's.
func (l location) open(flags int) (int, error) {
	start, err := unix.Open(l.start, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil || l.path == "" {
		return start, err
	}
	defer func() { _ = unix.Close(start) }()
	return unix.Openat2(start, l.path, &unix.OpenHow{Flags: uint64(flags | unix.O_PATH | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_MAGICLINKS})
}

func ownDescriptorPath(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }

// file returns the location and the open flags of the file that a call names in the arguments at these positions.
func (t *trap) file(dirAt, pathAt, flagsAt int, noFollow bool) (_ location, openFlags int, err error) {
	dir, flags := unix.AT_FDCWD, t.flags(flagsAt)
	if dirAt != unused {
		dir = t.integer(dirAt)
	}
	if pathAt == unused || t.args[pathAt] == 0 {
		if dir == unix.AT_FDCWD {
			return location{}, 0, unix.EFAULT
		}
		return t.locate(dir, ""), 0, nil
	}
	name, err := t.text(t.args[pathAt])
	if err == nil && name == "" && flags&unix.AT_EMPTY_PATH == 0 {
		err = unix.ENOENT
	}
	if name != "" && (noFollow || flags&unix.AT_SYMLINK_NOFOLLOW != 0) {
		openFlags = unix.O_NOFOLLOW
	}
	return t.locate(dir, name), openFlags, err
}

// withFileIn opens a file, checks that it is in one of the folders, and gives use a path that can only mean that file.
// A command therefore cannot swap in another file after the check.
func withFileIn(folders []string, at location, flags int, use func(file string) error) error {
	fd, err := at.open(flags)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	file := ownDescriptorPath(fd)
	place, err := os.Readlink(file)
	if err != nil || !slices.ContainsFunc(folders, func(folder string) bool { return pathname.Within(place, folder) }) {
		return unix.EACCES
	}
	return use(file)
}
