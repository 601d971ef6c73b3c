//go:build unix

package chat

import (
	"os/exec"
	"syscall"
)

// inOwnSession keeps a command off the chat's terminal, and makes a cancel end its children too.
func inOwnSession(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
