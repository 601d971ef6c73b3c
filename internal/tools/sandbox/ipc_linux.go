package sandbox

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// ipcKind holds the system calls for one kind of System V object. All but get take the object's id first.
type ipcKind struct {
	get, control uint32
	uses         []uint32
	// flags is the position of get's flags, and command that of control's command.
	flags, command int
}

var ipcKinds = []*ipcKind{
	{get: unix.SYS_SHMGET, flags: 2, control: unix.SYS_SHMCTL, command: 1, uses: []uint32{unix.SYS_SHMAT}},
	{get: unix.SYS_SEMGET, flags: 2, control: unix.SYS_SEMCTL, command: 2, uses: []uint32{unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP}},
	{get: unix.SYS_MSGGET, flags: 1, control: unix.SYS_MSGCTL, command: 1, uses: []uint32{unix.SYS_MSGSND, unix.SYS_MSGRCV}},
}

// maxIPCObjects leaves most of the host's 4,096 shared memory segments to others.
const maxIPCObjects = 128

// ipcObjects are a Box's System V objects. On the host they have no key, and commands can use no others.
type ipcObjects struct {
	mu  sync.Mutex
	all []ipcObject
}

type ipcObject struct {
	kind    *ipcKind
	key, id int
}

func (o *ipcObjects) get(kind *ipcKind, t *trap) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	key, flags := t.integer(0), t.integer(kind.flags)
	if key != unix.IPC_PRIVATE {
		i := slices.IndexFunc(o.all, func(object ipcObject) bool { return object.kind == kind && object.key == key })
		switch {
		case i >= 0 && flags&unix.IPC_CREAT != 0 && flags&unix.IPC_EXCL != 0:
			return 0, unix.EEXIST
		case i >= 0:
			return o.all[i].id, nil
		case flags&unix.IPC_CREAT == 0:
			return 0, unix.ENOENT
		}
	}
	if len(o.all) >= maxIPCObjects {
		return 0, unix.ENOSPC
	}
	id, _, errno := unix.Syscall(uintptr(kind.get), unix.IPC_PRIVATE, uintptr(t.args[1]), uintptr(t.args[2]))
	if errno != 0 {
		return 0, errno
	}
	o.all = append(o.all, ipcObject{kind, key, int(id)})
	return int(id), nil
}

func (o *ipcObjects) use(kind *ipcKind, t *trap) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	i := slices.IndexFunc(o.all, func(object ipcObject) bool { return object.kind == kind && object.id == t.integer(0) })
	if i < 0 {
		return 0, unix.EINVAL
	}
	if t.call == kind.control && t.integer(kind.command) == unix.IPC_RMID {
		o.all = slices.Delete(o.all, i, i+1)
	}
	return 0, errProceed
}

// removeAll is needed because the objects outlive every process.
func (o *ipcObjects) removeAll() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, object := range o.all {
		_, _, _ = unix.Syscall6(uintptr(object.kind.control), uintptr(object.id), unix.IPC_RMID, unix.IPC_RMID, 0, 0, 0)
	}
	o.all = nil
}
