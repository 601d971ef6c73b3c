package sandbox

import "golang.org/x/sys/unix"

const architecture = unix.AUDIT_ARCH_X86_64

var obsoleteCalls = []uint32{unix.SYS_UTIME, unix.SYS_UTIMES, unix.SYS_FUTIMESAT}

// openCalls holds the position of each call's flags.
var openCalls = map[uint32]uint32{unix.SYS_OPENAT: 2, unix.SYS_OPEN: 1}

func init() {
	fileCalls[unix.SYS_CHMOD] = fileCall{dir: unused, path: 0, flags: unused, change: changeMode}
	fileCalls[unix.SYS_CHOWN] = fileCall{dir: unused, path: 0, flags: unused, change: changeOwner}
	fileCalls[unix.SYS_LCHOWN] = fileCall{dir: unused, path: 0, flags: unused, noFollow: true, change: changeOwner}
}
