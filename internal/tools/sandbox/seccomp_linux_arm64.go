package sandbox

import "golang.org/x/sys/unix"

const architecture = unix.AUDIT_ARCH_AARCH64

var obsoleteCalls []uint32

// openCalls holds the position of each call's flags.
var openCalls = map[uint32]uint32{unix.SYS_OPENAT: 2}

var (
	olderFileCalls   map[uint32]fileCall
	olderDeviceCalls map[uint32]deviceCall
	olderMoveCalls   map[uint32]moveCall
	olderStatCalls   map[uint32]statCall
)
