package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// supervisor judges the system calls that the filter cannot judge from their arguments alone.
type supervisor struct {
	keeper   *keeper
	listener int
	readOnly bool
	writable []string
}

// serve answers calls on a thread of its own, for as long as the keeper lives.
func (s *supervisor) serve() {
	// Changes made on a command's behalf must need no more privilege than it has.
	if dropCapabilities() != nil {
		os.Exit(1)
	}
	// From Linux 6.6, this hands the processor straight from the caller to the supervisor and back.
	_ = unix.IoctlSetInt(s.listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	for {
		if t, err := s.receive(); err == nil {
			s.answer(t)
		} else if !errors.Is(err, unix.ENOENT) {
			_ = unix.Close(s.listener) // Supervised calls fail from now on.
			return
		}
	}
}

// serveInNamespaces answers calls until the confined thread has ended. It hands each to the keeper's own goroutine, so
// that a command is not reported as ended while the keeper still moves its files.
func (s *supervisor) serveInNamespaces() {
	_ = unix.SetNonblock(s.listener, true) // This makes Go wait for it without a thread.
	file := os.NewFile(uintptr(s.listener), "listener")
	defer closeAll(file)
	conn, err := file.SyscallConn()
	if err != nil {
		return
	}
	_ = conn.Read(func(uintptr) (done bool) {
		for {
			state := []unix.PollFd{{Fd: int32(s.listener), Events: unix.POLLIN}}
			if _, err := unix.Poll(state, 0); err != nil {
				continue
			} else if state[0].Revents&unix.POLLIN == 0 {
				return state[0].Revents&unix.POLLHUP != 0
			}
			if t, err := s.receive(); err == nil {
				s.keeper.doInside(func() { s.answer(t) })
			}
		}
	})
}

// receive fails with ENOENT if the caller has died meanwhile.
func (s *supervisor) receive() (*trap, error) {
	t := &trap{listener: s.listener, readOnly: s.readOnly}
	_, err := ioctl(s.listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&t.notification))
	return t, err
}

func (s *supervisor) answer(t *trap) {
	if call, ok := moveCalls[t.call]; ok && s.keeper.spec.Tier == Namespaces {
		t.answer(0, move(t, call, s.keeper.spec.Dir))
	} else if ok && call.to != unused {
		t.answer(0, s.renameBetweenFolders(t, call))
	} else if t.call == unix.SYS_FCNTL && t.integer(1) == unix.F_SETOWN {
		t.answer(0, checkSignalTarget(t.integer(2)))
	} else if brokeredCalls[t.call] != nil {
		s.keeper.sendToBroker(t)
	} else if call, ok := deviceCalls[t.call]; ok {
		t.answer(s.useDevice(t, call))
	} else if call, ok := fileCalls[t.call]; ok {
		t.answer(0, s.changeFile(t, call))
	} else if call, ok := statCalls[t.call]; ok {
		t.answer(0, s.answerOwner(t, call))
	} else if slices.Contains(userCalls, t.call) {
		t.answer(answerUser(t))
	} else {
		t.answer(0, s.checkProcessCall(t))
	}
}

// checkProcessCall lets a command act only on its own processes.
func (s *supervisor) checkProcessCall(t *trap) error {
	switch t.call {
	case unix.SYS_SETSID, unix.SYS_SETPGID:
		if s.keeper.killing.Load() {
			return unix.EPERM
		}
		return errProceed
	}
	return checkSignalTarget(t.integer(0))
}

// checkSignalTarget takes a process id, or the negative of a group's.
func checkSignalTarget(target int) error {
	if target == 0 {
		return errProceed
	}
	if target < 0 {
		// A group is the command's if any member is. This also refuses -1, which means everyone.
		table := processTable()
		member := slices.IndexFunc(table, func(p process) bool { return p.group == -target })
		if member < 0 || target == -1 {
			return unix.ESRCH
		}
		target = table[member].pid
	}
	p, ok := readProcess(target)
	if !ok {
		return unix.ESRCH
	}
	for ; ok && p.parent > 0; p, ok = readProcess(p.parent) {
		if p.parent == os.Getpid() && !isKeeper(p.pid) {
			return errProceed
		}
	}
	return unix.EPERM
}

func isKeeper(pid int) bool {
	args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return string(args) == keeperName+"\x00"
}
