package systems

import (
	"syscall"
	"time"
)

// sleepUntil asks the kernel itself, since Go's timers can be a millisecond late on Linux.
func sleepUntil(due time.Time) {
	for left := time.Until(due); left > 0; left = time.Until(due) {
		_ = syscall.Nanosleep(new(syscall.NsecToTimespec(int64(left))), nil) // A signal only cuts it short.
	}
}
