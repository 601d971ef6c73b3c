package sandbox

import (
	"fmt"
	"maps"
	"math"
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

func merged[Call any](from, into map[uint32]Call) map[uint32]Call {
	maps.Copy(into, from)
	return into
}

// prepend puts checks before a call's verdict.
func (r rules) prepend(call uint32, checks ...verdict) {
	r[call] = append(slices.Concat(checks...), r[call]...)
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

	for _, kind := range ipcKinds {
		r.set(supervised, append([]uint32{kind.get, kind.control}, kind.uses...)...)
	}
	r.set(forbidden, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK)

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
	r[unix.SYS_FCNTL] = slices.Concat(argument(1), is(unix.F_SETOWN, supervised), is(unix.F_SETOWN_EX, forbidden), allowed)
	r[unix.SYS_IOCTL] = slices.Concat(argument(1), is(fioSetOwn, forbidden), is(unix.SIOCSPGRP, forbidden),
		is(unix.FS_IOC_SETFLAGS, forbidden), allowed)

	// The C library reaches /dev/shm by absolute paths, and opens for reading and writing or with O_NOFOLLOW.
	// Leaving the other calls alone keeps builds fast.
	for call, device := range deviceCalls {
		r[call] = supervised
		if flags, ok := openCalls[call]; ok {
			r[call] = slices.Concat(argument(flags), when(unix.BPF_JSET, unix.O_DIRECTORY|unix.O_PATH, allowed),
				when(unix.BPF_JSET, unix.O_RDWR|unix.O_NOFOLLOW, supervised), allowed)
		}
		if device.path > 0 {
			r[call] = slices.Concat(argument(0), is(unix.AT_FDCWD&math.MaxUint32, r[call]), allowed)
		}
	}
	// Every hard link is reported: see Result.MadeLinks.
	r[unix.SYS_LINKAT] = supervised
	if abi < 2 {
		for call, move := range moveCalls {
			if move.to != unused {
				r[call] = supervised
			}
		}
	}
	// Before its third version, Landlock lets a file that may only be read be truncated as it is opened.
	if abi < 3 {
		r[unix.SYS_OPENAT2] = absent
		for call, flags := range openCalls {
			r.prepend(call, argument(flags), mask(unix.O_TRUNC|unix.O_ACCMODE),
				is(unix.O_TRUNC|unix.O_RDONLY, forbidden), is(unix.O_TRUNC|unix.O_ACCMODE, forbidden))
		}
	}
	r.set(supervised, slices.Collect(maps.Keys(fileCalls))...)
	r.set(absent, append(obsoleteCalls, unix.SYS_FCHMODAT2, unix.SYS_SETXATTRAT, unix.SYS_REMOVEXATTRAT, unix.SYS_FILE_SETATTR)...)
	r.set(fails(unix.EOPNOTSUPP), unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_REMOVEXATTR,
		unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR)
	r.addSocketRules(abi, sharedNetwork)
	return r
}

// addSocketRules sends to the broker every call by which a socket could reach something outside the Box.
func (r rules) addSocketRules(abi int, sharedNetwork bool) {
	denied, create := fails(unix.EACCES), supervised
	if sharedNetwork {
		create = allowed
	}
	local := create
	if abi < unixSocketABI {
		// A datagram socket, even one of a pair, can send to any path.
		streams := func(then verdict) verdict {
			return slices.Concat(argument(1), mask(0xf), is(unix.SOCK_STREAM, then), is(unix.SOCK_SEQPACKET, then), denied)
		}
		r[unix.SYS_SOCKETPAIR], local = streams(allowed), streams(supervised)
		if sharedNetwork {
			local = denied // Nothing would check connect.
		}
	}
	r[unix.SYS_SOCKET] = slices.Concat(argument(0), is(unix.AF_UNIX, local), is(unix.AF_INET, create), is(unix.AF_INET6, create),
		is(unix.AF_NETLINK, slices.Concat(argument(2), is(unix.NETLINK_ROUTE, create), denied)), fails(unix.EAFNOSUPPORT))
	if sharedNetwork {
		return
	}
	r.set(supervised, unix.SYS_BIND, unix.SYS_LISTEN, unix.SYS_CONNECT, unix.SYS_GETSOCKNAME, unix.SYS_GETPEERNAME)

	ifUDP := slices.Concat(argument(0), mask(^uint32(udpNumbers-1)), is(firstUDPNumber, supervised), allowed)
	r.set(ifUDP, unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_DUP)
	r.prepend(unix.SYS_FCNTL, argument(1), is(unix.F_DUPFD, ifUDP), is(unix.F_DUPFD_CLOEXEC, ifUDP))
	// TCP Fast Open connects without connect.
	for call, flags := range map[uint32]uint32{unix.SYS_SENDTO: 3, unix.SYS_SENDMSG: 2, unix.SYS_SENDMMSG: 3} {
		r[call] = slices.Concat(argument(flags), when(unix.BPF_JSET, unix.MSG_FASTOPEN, fails(unix.EOPNOTSUPP)), ifUDP)
	}
	// Joining a group is announced on the host's network, and a route of the caller's own could lead there.
	refuse := func(options ...uint32) verdict {
		v := argument(2)
		for _, option := range options {
			v = append(v, is(option, fails(unix.ENODEV))...)
		}
		return append(v, allowed...)
	}
	r[unix.SYS_SETSOCKOPT] = slices.Concat(argument(1),
		is(unix.IPPROTO_IP, refuse(unix.IP_ADD_MEMBERSHIP, unix.IP_ADD_SOURCE_MEMBERSHIP, unix.MCAST_JOIN_GROUP, unix.MCAST_JOIN_SOURCE_GROUP)),
		is(unix.IPPROTO_IPV6, refuse(unix.IPV6_JOIN_GROUP, unix.IPV6_JOIN_ANYCAST, unix.MCAST_JOIN_GROUP, unix.MCAST_JOIN_SOURCE_GROUP,
			unix.IPV6_RTHDR, unix.IPV6_2292PKTOPTIONS)), allowed)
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
