//go:build unix

package system

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// detached keeps a Ctrl-C at the daemon's terminal from reaching what it opened.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// GiveDevToolsPipes makes a Chromium read commands from one pipe and write to the other.
func GiveDevToolsPipes(cmd *exec.Cmd, reads, writes *os.File) error {
	cmd.ExtraFiles = []*os.File{reads, writes}
	return nil
}

// DiskFree returns the bytes that the user can still write on a folder's disk.
func DiskFree(dir string) (uint64, error) {
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	return disk.Bavail * uint64(disk.Bsize), err
}
