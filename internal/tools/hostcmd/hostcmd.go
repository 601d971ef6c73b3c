// Package hostcmd starts the operator's own programs, which run outside the sandbox and never in a workspace.
package hostcmd

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// In one process with the orchestrator, the rest of the environment holds model keys.
var inherited = []string{"PATH", "HOME", "USER", "LANG", "LC_ALL", "TMPDIR", "TZ"}

// New returns a command that runs in dir with only the basic variables and env. Ending ctx kills its children too.
func New(ctx context.Context, dir string, env map[string]string, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Env = dir, []string{}
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	return cmd
}

// watch kills the process group that it is told of as soon as its input ends, which it does when this process dies.
const watch = `read group && { read _; kill -s KILL -- "-$group"; }`

// Start starts a command from New. What is left of its process group is killed by wait, or when this process dies.
func Start(cmd *exec.Cmd) (wait func() error, err error) {
	watcher := &exec.Cmd{Path: "/bin/sh", Args: []string{"sh", "-c", watch}, Env: []string{}, SysProcAttr: &syscall.SysProcAttr{Setpgid: true}}
	lifeline, err := watcher.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := watcher.Start(); err != nil {
		return nil, err
	}
	finish := func() {
		_ = lifeline.Close()
		_ = watcher.Wait() // It fails when there is nothing left to kill.
	}
	if err := cmd.Start(); err != nil {
		finish()
		return nil, err
	}
	_, _ = fmt.Fprintln(lifeline, cmd.Process.Pid)
	return func() error {
		defer finish()
		return cmd.Wait()
	}, nil
}
