package machine

import (
	"fmt"
	"time"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// ExecutorLost is the reason of a request's failure when executors died under it.
const ExecutorLost = "executor_lost"

// LongestExecutorRetry bounds the backoff after an executor's own fault, so that work goes on soon after it is mended.
const LongestExecutorRetry = 10 * time.Second

// Work that was running in crashes, with no progress between, steps back for a random and growing time. So the work
// that causes them soon runs apart from the work that only suffers them, and is the only one to be set aside.
const (
	crashesBeforeDelay = 3
	mostCrashes        = 8
)

// AfterCrashes says how long work steps back, or gives the failure that sets it aside. jitter is from 0 to 1.
func AfterCrashes(service string, crashes int, jitter float64) (time.Duration, *harnessv1.Failure) {
	switch {
	case crashes >= mostCrashes:
		return 0, CrashLoop(service, crashes)
	case crashes >= crashesBeforeDelay:
		return time.Duration(float64(time.Second<<(crashes-crashesBeforeDelay)) * (0.5 + jitter)), nil
	}
	return 0, nil
}

// CrashLoop describes a task that is set aside because a service keeps dying under it.
func CrashLoop(service string, crashes int) *harnessv1.Failure {
	return Fatal("crash_loop", fmt.Sprintf(
		"The task was set aside: its %s died at least %d times with no progress between. Read that service's logs, then resume the task.", service, crashes))
}
