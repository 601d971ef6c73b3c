package workspace

import (
	"os"

	"golang.org/x/sys/unix"
)

// openDirect opens a name with no symlink in it by one system call, where os.Root makes two for each folder.
// It returns nil for any other name, and for any failure.
func (f *folder) openDirect(name string, flags int) (file *os.File) {
	conn, err := f.dir.SyscallConn()
	if err != nil {
		return nil
	}
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS}
	_ = conn.Control(func(dir uintptr) {
		if fd, err := unix.Openat2(int(dir), name, &how); err == nil {
			file = os.NewFile(uintptr(fd), name)
		}
	})
	return file
}
