//go:build crashpoints

package crashpoint

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
)

var countdowns = parse(os.Getenv("PI_HARNESS_CRASH_AT"))

func parse(setting string) map[string]*atomic.Int64 {
	points := map[string]*atomic.Int64{}
	for point := range strings.FieldsFuncSeq(setting, func(r rune) bool { return r == ',' }) {
		name, nth, _ := strings.Cut(point, ":")
		n, err := strconv.ParseInt(nth, 10, 64)
		if err != nil || n < 1 {
			panic(fmt.Sprintf("PI_HARNESS_CRASH_AT has %q: write name:N, with N from 1", point))
		}
		points[name] = new(atomic.Int64)
		points[name].Store(n)
	}
	return points
}

// Reach marks a place where a crash must be survivable.
func Reach(name string) {
	if left := countdowns[name]; left != nil && left.Add(-1) == 0 {
		fmt.Fprintf(os.Stderr, "crashpoint %s reached\n", name)
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}
