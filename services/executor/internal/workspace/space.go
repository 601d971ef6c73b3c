package workspace

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	platform "github.com/piharness/pi-harness/internal/platform/disk"
)

// CheckRoom returns an error that is syscall.ENOSPC if the disk that holds workspaces is full.
func (m *Manager) CheckRoom() error {
	if platform.IsFull(m.disk.dir) {
		return fmt.Errorf("the disk that holds %s is full: %w", m.disk.dir, syscall.ENOSPC)
	}
	return nil
}

// IsHostError reports whether an error comes from the state of the executor's machine, and so says nothing of the call.
func IsHostError(err error) bool {
	var errno syscall.Errno
	return errors.As(err, &errno) &&
		slices.Contains([]syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EIO, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM}, errno)
}
