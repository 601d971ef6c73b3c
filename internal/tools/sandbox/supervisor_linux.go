package sandbox

import (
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

func (s *supervisor) serve() {
	// Changes made on a command's behalf must need no more privilege than it has.
	if dropCapabilities() != nil {
		os.Exit(1)
	}
	// From Linux 6.6, this hands the processor straight from the caller to the supervisor and back.
	_ = unix.IoctlSetInt(s.listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	for {
		t := &trap{listener: s.listener, readOnly: s.readOnly}
		if _, err := ioctl(s.listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&t.notification)); err == unix.ENOENT {
			continue
		} else if err != nil {
			_ = unix.Close(s.listener) // Supervised calls fail from now on.
			return
		}
		if brokeredCalls[t.call] != nil {
			s.keeper.sendToBroker(t)
		} else if call, ok := deviceCalls[t.call]; ok {
			t.answer(s.useDevice(t, call))
		} else if call, ok := fileCalls[t.call]; ok {
			t.answer(0, s.changeFile(t, call))
		} else if call, ok := statCalls[t.call]; ok {
			t.answer(0, s.tellOwner(t, call))
		} else if slices.Contains(userCalls, t.call) {
			t.answer(tellUser(t))
		} else {
			t.answer(0, s.judgeProcessCall(t))
		}
	}
}

// judgeProcessCall lets a command act only on its own processes.
func (s *supervisor) judgeProcessCall(t *trap) error {
	switch t.call {
	case unix.SYS_SETSID, unix.SYS_SETPGID:
		if s.keeper.killing.Load() {
			return unix.EPERM
		}
		return errProceed
	}
	target := t.integer(0)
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
