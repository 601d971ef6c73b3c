package fleet

import (
	"os/exec"
	"runtime"
	"syscall"
)

// startTied starts a command that is killed if this process dies. The channel is closed when the command ends.
func startTied(cmd *exec.Cmd) (chan struct{}, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// The signal comes when the parent thread ends, so that thread has to outlive the command.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // It is usually killed.
		}
	}()
	return exited, <-started
}
