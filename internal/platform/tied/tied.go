// Package tied starts programs that, on Linux, are sent a signal if this process dies.
package tied

import (
	"cmp"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// Process is a program that has been started.
type Process struct {
	*os.Process
	// Exited is closed when the program ends, and Err then says how.
	Exited chan struct{}
	Err    error
}

// Start starts cmd, and waits for it in the background.
func Start(cmd *exec.Cmd, signal syscall.Signal) (*Process, error) {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	onParentDeath(cmd.SysProcAttr, signal)
	p, started := &Process{Exited: make(chan struct{})}, make(chan error)
	go func() {
		// The parent whose death counts is the thread, so the thread is kept for as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		p.Process = cmd.Process
		started <- err
		if err == nil {
			p.Err = cmd.Wait()
			close(p.Exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}
