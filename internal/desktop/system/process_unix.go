//go:build unix

package system

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// detached keeps a Ctrl-C at the daemon's terminal from reaching what it opened.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// DiskFree returns the bytes that the user can still write on a folder's disk.
func DiskFree(dir string) (uint64, error) {
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	return disk.Bavail * uint64(disk.Bsize), err
}
