package sandbox

import "golang.org/x/sys/unix"

const architecture = unix.AUDIT_ARCH_X86_64

var obsoleteCalls = []uint32{unix.SYS_UTIME, unix.SYS_UTIMES, unix.SYS_FUTIMESAT}

// openCalls holds the position of each call's flags.
var openCalls = map[uint32]uint32{unix.SYS_OPENAT: 2, unix.SYS_OPEN: 1}

// These are the calls that newer architectures have only in their "at" forms.
var (
	olderFileCalls = map[uint32]fileCall{
		unix.SYS_CHMOD:  {dir: unused, path: 0, flags: unused, change: changeMode},
		unix.SYS_CHOWN:  {dir: unused, path: 0, flags: unused, change: changeOwner},
		unix.SYS_LCHOWN: {dir: unused, path: 0, flags: unused, noFollow: true, change: changeOwner},
	}
	olderDeviceCalls = map[uint32]deviceCall{
		unix.SYS_OPEN:   {0, (*supervisor).openDevice},
		unix.SYS_UNLINK: {0, (*supervisor).unlinkShared},
		unix.SYS_LINK:   {0, (*supervisor).linkShared},
	}
	olderMoveCalls = map[uint32]moveCall{
		unix.SYS_RENAME: {unused, 0, unused, 1, unused},
		unix.SYS_RMDIR:  {unused, 0, unused, unused, unused},
	}
	olderStatCalls = map[uint32]statCall{
		unix.SYS_STAT:  {dir: unused, path: 0, flags: unused, result: 1},
		unix.SYS_LSTAT: {dir: unused, path: 0, flags: unused, result: 1, noFollow: true},
	}
)
