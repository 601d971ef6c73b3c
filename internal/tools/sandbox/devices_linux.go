package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Landlock would have to grant /dev/shm and /dev/pts whole, with what other programs have there. So it grants neither,
// and the supervisor opens a Box's own files for it. Any other path proceeds, and Landlock judges it.

// deviceCall describes a call that may name such a file. Its numbers are positions of arguments.
type deviceCall struct {
	path   int
	handle func(s *supervisor, t *trap, path string, rest []uint64) (int, error)
}

var deviceCalls = merged(olderDeviceCalls, map[uint32]deviceCall{
	unix.SYS_OPENAT:   {1, (*supervisor).openDevice},
	unix.SYS_UNLINKAT: {1, (*supervisor).unlinkShared},
	unix.SYS_LINKAT: {1, func(s *supervisor, t *trap, path string, rest []uint64) (int, error) {
		return s.linkShared(t, path, rest[1:])
	}},
})

func (s *supervisor) useDevice(t *trap, call deviceCall) (int, error) {
	path, err := t.text(t.args[call.path])
	if err != nil {
		s.keeper.madeLinks.Store(true) // It may be one.
		return 0, errProceed
	}
	return call.handle(s, t, path, t.args[call.path+1:])
}

// sharedFile returns the file that stands for a path in /dev/shm. Commands cannot reach that folder by its own name,
// so it holds nothing but regular files.
func (s *supervisor) sharedFile(path string) (string, bool) {
	folder := s.keeper.spec.SharedMemory
	path = filepath.Clean(path)
	return filepath.Join(folder, filepath.Base(path)), folder != "" && filepath.Dir(path) == "/dev/shm"
}

func (s *supervisor) openDevice(t *trap, path string, rest []uint64) (int, error) {
	flags := int(rest[0]) & (unix.O_ACCMODE | unix.O_CREAT | unix.O_EXCL | unix.O_TRUNC | unix.O_APPEND | unix.O_NONBLOCK)
	fd, err := 0, errProceed
	if file, ok := s.sharedFile(path); ok {
		fd, err = unix.Open(file, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, uint32(rest[1])&0o777)
	} else if number, ok := strings.CutPrefix(path, "/dev/pts/"); ok && ownsTerminal(number) {
		fd, err = unix.Open(path, flags&^unix.O_CREAT|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		// The number could have passed to another program's terminal in between. Now that it is open, it cannot.
		if err == nil && !ownsTerminal(number) {
			_ = unix.Close(fd)
			err = unix.EACCES
		}
	}
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Close(fd) }()
	return t.give(fd, anyNumber, rest[0]&unix.O_CLOEXEC != 0)
}

func (s *supervisor) unlinkShared(_ *trap, path string, _ []uint64) (int, error) {
	if file, ok := s.sharedFile(path); ok {
		return 0, unix.Unlink(file)
	}
	return 0, errProceed
}

func (s *supervisor) linkShared(t *trap, path string, rest []uint64) (int, error) {
	s.keeper.madeLinks.Store(true)
	from, fromShared := s.sharedFile(path)
	if !fromShared && landlockVersion() < 2 {
		return 0, s.linkBetweenFolders(t)
	} else if !fromShared {
		return 0, errProceed
	}
	target, err := t.text(rest[0])
	if to, toShared := s.sharedFile(target); err == nil && toShared {
		return 0, unix.Link(from, to)
	}
	return 0, unix.EXDEV
}

// ownsTerminal reports whether a command holds the master side of the pseudo-terminal with this number.
func ownsTerminal(number string) (owns bool) {
	commandDescriptors(func(pid int, fd, target string) {
		if target == "/dev/ptmx" || target == "/dev/pts/ptmx" {
			info, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/fdinfo/", fd))
			owns = owns || strings.Contains(string(info), "\ntty-index:\t"+number+"\n")
		}
	})
	return owns
}
