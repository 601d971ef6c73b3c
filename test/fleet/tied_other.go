//go:build !linux

package fleet

import "os/exec"

// startTied starts a command. The channel is closed when it ends.
func startTied(cmd *exec.Cmd) (chan struct{}, error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // It is usually killed.
	}()
	return exited, nil
}
