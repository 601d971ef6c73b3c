package sandbox

import (
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// verdict is a piece of a BPF program. It ends by returning, or runs on into the next piece.
type verdict []unix.SockFilter

// rules holds the verdict on each system call. Others are allowed.
type rules map[uint32]verdict

var (
	allowed    = returns(unix.SECCOMP_RET_ALLOW)
	supervised = returns(unix.SECCOMP_RET_USER_NOTIF)
	forbidden  = fails(unix.EPERM)
	// absent makes programs fall back to an older call, which the filter can judge.
	absent = fails(unix.ENOSYS)
)

func returns(action uint32) verdict  { return verdict{{Code: unix.BPF_RET | unix.BPF_K, K: action}} }
func fails(errno unix.Errno) verdict { return returns(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

func load(offset uint32) verdict {
	return verdict{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

// argument loads the low half of an argument.
func argument(index uint32) verdict { return load(16 + 8*index) }

func mask(bits uint32) verdict {
	return verdict{{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: bits}}
}

// when gives a verdict if the loaded value passes a test.
func when(test uint16, value uint32, then verdict) verdict {
	return append(verdict{{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: uint8(len(then))}}, then...)
}

func is(value uint32, then verdict) verdict { return when(unix.BPF_JEQ, value, then) }

func (r rules) set(v verdict, calls ...uint32) {
	for _, call := range calls {
		r[call] = v
	}
}

// namespaceRules closes the ways out that namespaces leave, and keeps commands from the kernel's riskiest parts.
func namespaceRules() rules {
	r := rules{}
	r.set(absent, unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER)
	r.set(forbidden, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN,
		unix.SYS_USERFAULTFD, unix.SYS_SETNS, unix.SYS_SYSLOG)
	r.set(slices.Concat(argument(0), when(unix.BPF_JSET, unix.CLONE_NEWUSER, forbidden), allowed), unix.SYS_CLONE, unix.SYS_UNSHARE)
	r[unix.SYS_SOCKET] = slices.Concat(argument(0), is(unix.AF_UNIX, allowed), is(unix.AF_INET, allowed),
		is(unix.AF_INET6, allowed), is(unix.AF_NETLINK, allowed), fails(unix.EAFNOSUPPORT))
	return r
}

// landlockRules also covers what Landlock does not: sockets, other processes, and files' modes, owners and times.
func landlockRules(abi int, sharedNetwork bool) rules {
	const fioSetOwn = 0x8901
	r := namespaceRules()

	internet, netlink, local := supervised, fails(unix.EACCES), allowed
	if sharedNetwork {
		internet, netlink = allowed, slices.Concat(argument(2), is(unix.NETLINK_ROUTE, allowed), fails(unix.EACCES))
	}
	if abi < unixSocketABI {
		local = fails(unix.EACCES)
		// One of a pair of datagram sockets can still send to any path.
		r[unix.SYS_SOCKETPAIR] = slices.Concat(argument(1), mask(0xf),
			is(unix.SOCK_STREAM, allowed), is(unix.SOCK_SEQPACKET, allowed), local)
	}
	r[unix.SYS_SOCKET] = slices.Concat(argument(0), is(unix.AF_UNIX, local), is(unix.AF_INET, internet),
		is(unix.AF_INET6, internet), is(unix.AF_NETLINK, netlink), fails(unix.EAFNOSUPPORT))
	r.set(forbidden, unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP,
		unix.SYS_SEMCTL, unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK)

	r.set(absent, unix.SYS_PIDFD_OPEN, unix.SYS_PIDFD_SEND_SIGNAL)
	r.set(supervised, unix.SYS_SETSID, unix.SYS_SETPGID)
	// These name a process in their first argument, where zero is the caller.
	r.set(slices.Concat(argument(0), is(0, allowed), supervised), unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_RT_SIGQUEUEINFO,
		unix.SYS_RT_TGSIGQUEUEINFO, unix.SYS_PRLIMIT64, unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETSCHEDULER,
		unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETATTR)
	// Go programs preempt their threads with SIGURG, very often. It harms no one.
	r[unix.SYS_TGKILL] = slices.Concat(argument(2), is(uint32(unix.SIGURG), allowed), supervised)
	self := slices.Concat(argument(1), is(0, allowed), forbidden)
	r[unix.SYS_SETPRIORITY] = slices.Concat(argument(0), is(unix.PRIO_PROCESS, self), forbidden)
	r[unix.SYS_IOPRIO_SET] = slices.Concat(argument(0), is(1, self), forbidden)
	r[unix.SYS_FCNTL] = slices.Concat(argument(1), is(unix.F_SETOWN, forbidden), is(unix.F_SETOWN_EX, forbidden), allowed)
	r[unix.SYS_IOCTL] = slices.Concat(argument(1), is(fioSetOwn, forbidden), is(unix.SIOCSPGRP, forbidden),
		is(unix.FS_IOC_SETFLAGS, forbidden), allowed)

	// Before its third version, Landlock lets a file that may only be read be truncated as it is opened.
	if abi < 3 {
		r[unix.SYS_OPENAT2] = absent
		for call, flags := range openCalls {
			r[call] = slices.Concat(argument(flags), mask(unix.O_TRUNC|unix.O_ACCMODE),
				is(unix.O_TRUNC|unix.O_RDONLY, forbidden), is(unix.O_TRUNC|unix.O_ACCMODE, forbidden), allowed)
		}
	}
	r.set(supervised, slices.Collect(maps.Keys(fileCalls))...)
	r.set(absent, append(obsoleteCalls, unix.SYS_FCHMODAT2, unix.SYS_SETXATTRAT, unix.SYS_REMOVEXATTRAT, unix.SYS_FILE_SETATTR)...)
	r.set(fails(unix.EOPNOTSUPP), unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_REMOVEXATTR,
		unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR)
	return r
}

// installFilter puts the calling thread under the rules. It returns the supervisor's descriptor, if flags ask for one.
func installFilter(r rules, flags uintptr) (int, error) {
	const numberOffset, architectureOffset, x32Calls = 0, 4, 0x40000000
	native := verdict{{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: architecture, Jt: 1}}
	program := slices.Concat(load(architectureOffset), native, absent, load(numberOffset), when(unix.BPF_JGE, x32Calls, absent))
	for _, call := range slices.Sorted(maps.Keys(r)) {
		program = append(program, is(call, r[call])...)
	}
	program = append(program, allowed...)
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&filter)))
	if errno != 0 {
		return 0, fmt.Errorf("install the seccomp filter: %w", errno)
	}
	return int(listener), nil
}
