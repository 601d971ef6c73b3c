package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/piharness/pi-harness/internal/files/pathname"
)

var platformTiers = []Tier{Namespaces, Landlock}

// executable works even after the program's file has been replaced.
func executable() (string, error) { return "/proc/self/exe", nil }

func keeperAttributes(tier Tier, nested bool) *syscall.SysProcAttr {
	// Its own session lets a keeper clean up after a kill of the executor's process group.
	attributes := &syscall.SysProcAttr{Setsid: true}
	switch {
	case tier != Namespaces:
	case nested:
		attributes.Cloneflags = unix.CLONE_NEWNS | unix.CLONE_NEWPID
	default:
		attributes.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
		attributes.AmbientCaps = []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP, unix.CAP_DAC_OVERRIDE, unix.CAP_DAC_READ_SEARCH,
			unix.CAP_FOWNER, unix.CAP_CHOWN, unix.CAP_FSETID, unix.CAP_MKNOD, unix.CAP_SYS_CHROOT,
		}
	}
	return attributes
}

func commandAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}

func (k *keeper) wrap(args []string, _ bool) []string { return args }

// isolate does the setting up that holds for the whole keeper.
func (k *keeper) isolate(nested bool) error {
	// Commands are forked from one of the keeper's threads, and must not reach its memory through that thread.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	var err error
	switch k.spec.Tier {
	case None:
		return nil
	case Landlock:
		if !nested {
			k.broker, k.brokerSocket, err = startBroker(k.spec)
		}
		return err
	case Namespaces:
		if nested {
			return mountProc("/proc")
		}
		k.root, err = buildRoot(k.spec)
		return err
	}
	return fmt.Errorf("the %s tier does not exist on Linux", k.spec.Tier)
}

// confine restricts the calling thread for good.
func (k *keeper) confine(mode mode) error {
	readOnly := mode.readOnly
	if k.spec.Tier == None {
		return nil
	}
	if k.inside != nil {
		if err := join(k.inside.id, "net", "ipc", "mnt"); err != nil {
			return err
		}
	}
	if k.spec.Tier == Namespaces && readOnly {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return err
		}
		if err := restrictMount(k.spec.Dir, unix.MOUNT_ATTR_RDONLY, unix.AT_RECURSIVE); err != nil {
			return err
		}
	}
	if err := dropCapabilities(); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	filter := namespaceRules()
	if k.spec.Tier == Landlock {
		if err := restrictPaths(k.spec, readOnly); err != nil {
			return fmt.Errorf("apply Landlock: %w", err)
		}
		filter = landlockRules(landlockVersion(), k.spec.SharedNetwork)
	}
	if mode.asNobody {
		filter.addNobodyRules()
	}
	overlaid := !readOnly && slices.ContainsFunc(k.spec.Mounts, func(m Mount) bool { return m.Upper != "" && pathname.Within(m.Target, k.spec.Dir) })
	if overlaid {
		filter.addMoveRules()
	}
	if k.spec.Tier == Namespaces && !overlaid && !mode.asNobody {
		_, err := installFilter(filter, 0)
		return err
	}
	// With WAIT_KILLABLE_RECV, which came in Linux 5.19, a signal cannot make a call repeat that the supervisor has begun.
	listener, err := installFilter(filter, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errors.Is(err, unix.EINVAL) {
		listener, err = installFilter(filter, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	}
	if err != nil {
		return err
	}
	writable := k.spec.writable(readOnly)
	if k.spec.SharedMemory != "" {
		writable = append(writable, k.spec.SharedMemory)
	}
	s := &supervisor{keeper: k, listener: listener, readOnly: readOnly, writable: writable}
	if k.spec.Tier == Namespaces {
		go s.serveInNamespaces()
	} else {
		goOnOwnThread(s.serve)
	}
	return nil
}

// doInside runs job in the Box's namespaces, between the keeper's other work.
func (k *keeper) doInside(job func()) {
	done := make(chan struct{})
	k.jobs <- func() {
		defer close(done)
		// Without a command, the call's process is dead and the namespaces may be gone.
		if k.call != nil {
			_ = k.inside.do(func() error { job(); return nil })
		}
	}
	<-done
}

// listen opens a port on the commands' loopback, and returns the number that they know it by.
func (k *keeper) listen(port int) (*os.File, int, error) {
	if k.broker != nil && !k.spec.SharedNetwork {
		return k.broker.network.listenForOwner(port)
	} else if k.spec.Tier != Namespaces {
		port = 0 // The loopback is the host's.
	}
	return listenOnLoopback(port)
}

// inheritedFiles returns the descriptors that a nested keeper gets after its control socket.
func (k *keeper) inheritedFiles() []uintptr {
	if k.brokerSocket == nil {
		return nil
	}
	return []uintptr{k.brokerSocket.Fd()}
}

// cleanUp removes what would outlive the keeper.
func (k *keeper) cleanUp() {
	if k.broker != nil {
		k.broker.ipc.removeAll()
	}
}

// dropCapabilities leaves the calling thread none, and no way to gain any by executing a program, even as root.
func dropCapabilities() error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	// Only a privileged thread may empty its bounding set, and only such a thread needs to.
	for capability := uintptr(0); unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) == nil; {
		capability++
	}
	var none [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}
