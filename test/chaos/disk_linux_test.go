package chaos

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	// isolated marks the run that has a mount namespace of its own.
	isolated = "CHAOS_MOUNT_NAMESPACE"
	roomy    = "size=4g"
)

// isolateMounts runs the tests again in a new mount namespace and exits, so that no other process sees their disks.
func isolateMounts() {
	if os.Getenv(isolated) != "" {
		return
	}
	tests := exec.Command("/proc/self/exe", os.Args[1:]...)
	tests.Env, tests.Stdout, tests.Stderr = append(os.Environ(), isolated+"=1"), os.Stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if user, group := os.Getuid(), os.Getgid(); user != 0 {
		tests.SysProcAttr.Cloneflags, tests.SysProcAttr.AmbientCaps = syscall.CLONE_NEWUSER, []uintptr{unix.CAP_SYS_ADMIN}
		tests.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: user, HostID: user, Size: 1}}
		tests.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: group, HostID: group, Size: 1}}
	}
	runtime.LockOSThread() // Pdeathsig is sent when the parent thread ends.
	err := tests.Run()
	if _, ended := errors.AsType[*exec.ExitError](err); err != nil && !ended {
		log.Fatalf("the chaos suite needs a mount namespace: %v", err)
	}
	os.Exit(tests.ProcessState.ExitCode())
}

// disk is a small file system that can be made full.
type disk struct{ dir string }

func newDisk(t *testing.T, dir string) *disk {
	require.NoError(t, os.MkdirAll(dir, 0o700))
	require.NoError(t, unix.Mount("chaos", dir, "tmpfs", 0, roomy+",mode=700"))
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return &disk{dir}
}

// fill shrinks the disk to what it holds, until the returned function is called.
func (d *disk) fill() (free func() error, err error) {
	// The kernel refuses a size that a write has just passed.
	for range 100 {
		var usage unix.Statfs_t
		if err := unix.Statfs(d.dir, &usage); err != nil {
			return nil, err
		}
		// A size of zero would mean no limit.
		used := max(usage.Blocks-usage.Bfree, 1) * uint64(usage.Bsize)
		err = d.resize(fmt.Sprint("size=", used))
		if err == nil {
			return func() error { return d.resize(roomy) }, nil
		}
	}
	return nil, err
}

func (d *disk) resize(size string) error { return unix.Mount("", d.dir, "", unix.MS_REMOUNT, size) }
