package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// A keeper of the Namespaces tier has user and PID namespaces of its own, and serves one Box after another. The other
// namespaces belong to a Box: a thread makes them anew, and they end with the Box's threads.

// isolation is what a keeper holds for the boxes that it serves.
type isolation struct {
	// root is nil unless the keeper gives each Box namespaces.
	root *root
	// limits are the keeper's resource limits, the one thing of its own that a command can change.
	limits resourceLimits
	// broker and brokerSocket are set in the first keeper of a Box in the Landlock tier.
	broker       *broker
	brokerSocket *os.File
}

type resourceLimits [unix.RLIMIT_RTTIME + 1]unix.Rlimit

func currentLimits() (limits resourceLimits) {
	for resource := range limits {
		_ = unix.Getrlimit(resource, &limits[resource]) // It fails only on bad arguments.
	}
	return limits
}

func threadID() int { return unix.Gettid() }

// createNamespaces makes the Box's namespaces, if it has any, and leaves k.inside in them.
func (k *keeper) createNamespaces() (err error) {
	if k.root == nil {
		return nil
	}
	k.limits = currentLimits()
	k.inside, err = newThread(func() error {
		// Joining the namespace that it is in takes the thread out of the keeper's chroot.
		if err := join(os.Getpid(), "mnt"); err != nil {
			return err
		}
		if err := unix.Unshare(unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWIPC); err != nil {
			return fmt.Errorf("make namespaces: %w", err)
		}
		if err := RaiseLoopback(); err != nil {
			return fmt.Errorf("bring the loopback up: %w", err)
		}
		return k.root.enter(k.spec)
	})
	return err
}

// join moves the calling thread into namespaces of another thread. A mount namespace comes last, as it changes /proc.
func join(thread int, kinds ...string) error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	for _, kind := range kinds {
		fd, err := unix.Open(fmt.Sprintf("/proc/self/task/%d/ns/%s", thread, kind), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			err = cmp.Or(unix.Setns(fd, 0), unix.Close(fd))
		}
		if err != nil {
			return fmt.Errorf("join the %s namespace: %w", kind, err)
		}
	}
	return nil
}

// removeNamespaces returns nil once nothing of the Box is left, and the keeper is as it was before it.
func (k *keeper) removeNamespaces() error {
	if k.root == nil || k.reap() || k.limits != currentLimits() {
		return errors.New("the keeper cannot serve another sandbox")
	}
	threads := slices.AppendSeq([]*thread{k.inside}, maps.Values(k.threads))
	for _, t := range threads {
		close(t.jobs)
	}
	// A thread's id lasts until it has let go of its namespaces, and so of their mounts.
	for _, t := range threads {
		for runtime.Gosched(); unix.Tgkill(os.Getpid(), t.id, 0) == nil; runtime.Gosched() {
			_ = unix.Nanosleep(&unix.Timespec{Nsec: int64(200 * time.Microsecond)}, nil)
		}
	}
	k.inside = nil
	clear(k.threads)
	return nil
}

// RaiseLoopback brings up the loopback of the calling thread's network namespace, which a new one has down.
func RaiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(socket) }()
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}
