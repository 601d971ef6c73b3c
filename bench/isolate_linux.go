package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/piharness/pi-harness/internal/tools/sandbox"
)

// runIsolated starts this program again in a network namespace of its own, which has only loopback. Restate asks
// GitHub for its newest release even with telemetry off.
func runIsolated(ctx context.Context, self, bin string) error {
	command := exec.CommandContext(ctx, self, os.Args[1:]...)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), isolatedVariable+"="+bin), os.Stdout, os.Stderr
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if uid, gid := os.Getuid(), os.Getgid(); uid != 0 {
		command.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWUSER, AmbientCaps: []uintptr{unix.CAP_NET_ADMIN},
			UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
		}
	}
	if err := command.Start(); err != nil {
		return fmt.Errorf("make a network namespace, which needs root or user namespaces: %w", err)
	}
	return command.Wait()
}

func raiseLoopback() error { return sandbox.RaiseLoopback() }
