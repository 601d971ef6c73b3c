package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// supervisor judges the system calls that the Landlock tier's filter cannot judge from their arguments alone.
type supervisor struct {
	keeper   *keeper
	listener int
	writable []string
}

// notification and response are the kernel's seccomp_notif and seccomp_notif_resp.
type notification struct {
	id          uint64
	pid, _      uint32
	call, _     uint32
	instruction uint64
	args        [6]uint64
}

type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// errProceed lets the kernel carry the call out. It is safe only for calls judged by arguments held in registers.
var errProceed = errors.New("proceed")

func (s *supervisor) serve() {
	// Changes made on a command's behalf must need no more privilege than it has.
	if dropCapabilities() != nil {
		os.Exit(1)
	}
	for {
		var n notification
		if errno := s.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)); errno == unix.EINTR || errno == unix.ENOENT {
			continue
		} else if errno != 0 {
			_ = unix.Close(s.listener) // Supervised calls fail from now on.
			return
		}
		answer := response{id: n.id}
		if err := s.judge(&n); errors.Is(err, errProceed) {
			answer.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		} else if err != nil {
			errno := unix.EPERM
			errors.As(err, &errno)
			answer.errno = -int32(errno)
		}
		_ = s.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer)) // The caller may have died.
	}
}

func (s *supervisor) ioctl(request uintptr, argument unsafe.Pointer) unix.Errno {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(s.listener), request, uintptr(argument))
	return errno
}

func (s *supervisor) judge(n *notification) error {
	if call, ok := fileCalls[n.call]; ok {
		return s.changeFile(n, call)
	}
	switch n.call {
	case unix.SYS_SOCKET:
		s.keeper.socketRefused.Store(true)
		return unix.EACCES
	case unix.SYS_SETSID, unix.SYS_SETPGID:
		if s.keeper.killing.Load() {
			return unix.EPERM
		}
		return errProceed
	}
	target := int(int32(n.args[0]))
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

// fileCall describes a system call that changes a file without Landlock's say. Its numbers are positions of arguments.
type fileCall struct {
	dir, path, flags int
	noFollow         bool
	// change gets the arguments that follow those naming the file.
	change func(file string, memory *os.File, args []uint64) error
}

const unused = -1

var fileCalls = map[uint32]fileCall{
	unix.SYS_FCHMOD:    {dir: 0, path: unused, flags: unused, change: changeMode},
	unix.SYS_FCHMODAT:  {dir: 0, path: 1, flags: unused, change: changeMode},
	unix.SYS_FCHOWN:    {dir: 0, path: unused, flags: unused, change: changeOwner},
	unix.SYS_FCHOWNAT:  {dir: 0, path: 1, flags: 4, change: changeOwner},
	unix.SYS_UTIMENSAT: {dir: 0, path: 1, flags: 3, change: changeTimes},
	unix.SYS_TRUNCATE:  {dir: unused, path: 0, flags: unused, change: changeSize},
}

func changeMode(file string, _ *os.File, args []uint64) error {
	return unix.Chmod(file, uint32(args[0]))
}

func changeOwner(file string, _ *os.File, args []uint64) error {
	return unix.Chown(file, int(int32(args[0])), int(int32(args[1])))
}

func changeSize(file string, _ *os.File, args []uint64) error {
	return unix.Truncate(file, int64(args[0]))
}

func changeTimes(file string, memory *os.File, args []uint64) error {
	if args[0] == 0 {
		return unix.UtimesNanoAt(unix.AT_FDCWD, file, nil, 0)
	}
	var times [2]unix.Timespec
	if _, err := memory.ReadAt(unsafe.Slice((*byte)(unsafe.Pointer(&times)), unsafe.Sizeof(times)), int64(args[0])); err != nil {
		return unix.EFAULT
	}
	return unix.UtimesNanoAt(unix.AT_FDCWD, file, times[:], 0)
}

// changeFile opens the file that a call names, checks where it is, and makes the change through that descriptor, so
// that the command cannot swap the path in between.
func (s *supervisor) changeFile(n *notification, call fileCall) error {
	proc := fmt.Sprint("/proc/", n.pid)
	memory, err := os.Open(proc + "/mem")
	if err != nil {
		return err
	}
	defer closeAll(memory)
	path := proc + "/cwd"
	if call.dir != unused && int32(n.args[call.dir]) != unix.AT_FDCWD {
		path = fmt.Sprint(proc, "/fd/", int32(n.args[call.dir]))
	}
	flags := unix.O_PATH | unix.O_CLOEXEC
	if call.path != unused && n.args[call.path] != 0 {
		var text [unix.PathMax]byte
		length, _ := memory.ReadAt(text[:], int64(n.args[call.path]))
		name, _, ok := bytes.Cut(text[:length], []byte{0})
		switch {
		case !ok:
			return unix.EFAULT
		case len(name) == 0 && (call.flags == unused || n.args[call.flags]&unix.AT_EMPTY_PATH == 0):
			return unix.ENOENT
		case bytes.HasPrefix(name, []byte("/proc/self/")):
			path = proc + strings.TrimPrefix(string(name), "/proc/self")
		case bytes.HasPrefix(name, []byte("/")):
			path = string(name)
		case len(name) > 0:
			path += "/" + string(name)
		}
		if len(name) > 0 && (call.noFollow || call.flags != unused && n.args[call.flags]&unix.AT_SYMLINK_NOFOLLOW != 0) {
			flags |= unix.O_NOFOLLOW
		}
	}
	fd, err := unix.Open(path, flags, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	file := fmt.Sprint("/proc/self/fd/", fd)
	place, err := os.Readlink(file)
	if err != nil || !slices.ContainsFunc(s.writable, func(folder string) bool { return Within(folder, place) }) {
		return unix.EACCES
	}
	return call.change(file, memory, n.args[max(call.dir, call.path)+1:])
}
