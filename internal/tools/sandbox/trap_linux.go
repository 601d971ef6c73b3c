package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// notification, response and newDescriptor are the kernel's seccomp_notif, seccomp_notif_resp and seccomp_notif_addfd.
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

type newDescriptor struct {
	id                                 uint64
	flags, source, number, numberFlags uint32
}

// errProceed lets the kernel carry the call out. Another thread can change the call's memory and descriptors first,
// so it is only for calls that were judged by their registers, or that are harmless whatever they name.
var errProceed = errors.New("proceed")

// trap is a command's system call that waits for the keeper's answer.
type trap struct {
	notification
	listener int
	// readOnly is the command's Command.ReadOnly.
	readOnly bool
	memory   *os.File
	// procReadOnly is the case in the Namespaces tier. Older container runtimes forbid the other way to write memory.
	procReadOnly bool
}

func ioctl(fd int, request uintptr, argument unsafe.Pointer) (int, error) {
	for {
		value, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument))
		if errno == 0 {
			return int(value), nil
		} else if errno != unix.EINTR {
			return 0, errno
		}
	}
}

// bytesOf returns the memory of a struct that has the kernel's layout.
func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// answer ends the call with a value, or with an error's errno.
func (t *trap) answer(value int, err error) {
	if t.memory != nil {
		closeAll(t.memory)
	}
	r := response{id: t.id}
	switch {
	case err == nil:
		r.value = int64(value)
	case errors.Is(err, errProceed):
		r.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	default:
		errno := unix.EPERM
		errors.As(err, &errno)
		r.errno = -int32(errno)
	}
	_, _ = ioctl(t.listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r)) // The caller may have died.
}

// integer returns an argument whose C type is int.
func (t *trap) integer(position int) int { return int(int32(t.args[position])) }

// flags returns the argument at a position, or 0 for a call that has no flags.
func (t *trap) flags(position int) int {
	if position == unused {
		return 0
	}
	return t.integer(position)
}

func (t *trap) proc() string { return fmt.Sprint("/proc/", t.pid) }

func (t *trap) descriptorPath(fd int) string { return fmt.Sprint(t.proc(), "/fd/", fd) }

func (t *trap) openMemory() (err error) {
	if t.memory != nil {
		return nil
	}
	fd, err := unix.Open(t.proc()+"/mem", unix.O_RDWR|unix.O_CLOEXEC, 0)
	t.procReadOnly = errors.Is(err, unix.EROFS)
	if t.procReadOnly {
		fd, err = unix.Open(t.proc()+"/mem", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return err
	}
	t.memory = os.NewFile(uintptr(fd), "memory")
	// If the call still waits, its process id has not passed to another process.
	_, err = ioctl(t.listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&t.id))
	return err
}

func (t *trap) read(address uint64, into []byte) error {
	if err := t.openMemory(); err != nil {
		return err
	}
	if _, err := t.memory.ReadAt(into, int64(address)); err != nil {
		return unix.EFAULT
	}
	return nil
}

func (t *trap) write(address uint64, data []byte) error {
	if err := t.openMemory(); err != nil {
		return err
	}
	var err error
	if t.procReadOnly {
		local := []unix.Iovec{{Base: unsafe.SliceData(data), Len: uint64(len(data))}}
		_, err = unix.ProcessVMWritev(int(t.pid), local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0)
	} else {
		_, err = t.memory.WriteAt(data, int64(address))
	}
	if err != nil {
		return unix.EFAULT
	}
	return nil
}

// text reads a path from the caller's memory.
func (t *trap) text(address uint64) (string, error) {
	if err := t.openMemory(); err != nil {
		return "", err
	}
	var buffer [unix.PathMax]byte
	length, _ := t.memory.ReadAt(buffer[:], int64(address)) // The mapping may end before the buffer does.
	name, _, ok := bytes.Cut(buffer[:length], []byte{0})
	if !ok {
		return "", unix.EFAULT
	}
	return string(name), nil
}

// anyNumber lets the kernel choose a descriptor's number.
const anyNumber = -1

// give installs a copy of the keeper's descriptor in the caller, and returns its number there.
func (t *trap) give(fd, number int, closeOnExec bool) (int, error) {
	request := newDescriptor{id: t.id, source: uint32(fd)}
	if number != anyNumber {
		request.flags, request.number = unix.SECCOMP_ADDFD_FLAG_SETFD, uint32(number)
	}
	if closeOnExec {
		request.numberFlags = unix.O_CLOEXEC
	}
	return ioctl(t.listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
}

// commandDescriptors calls visit with each descriptor that a descendant of this keeper has open.
func commandDescriptors(visit func(pid int, fd, target string)) {
	for _, p := range descendants(nil) {
		folder := fmt.Sprint("/proc/", p.pid, "/fd/")
		entries, _ := os.ReadDir(folder) // The process may have ended.
		for _, entry := range entries {
			if target, err := os.Readlink(folder + entry.Name()); err == nil {
				visit(p.pid, entry.Name(), target)
			}
		}
	}
}
