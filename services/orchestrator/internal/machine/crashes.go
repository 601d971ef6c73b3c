package machine

import (
	"fmt"
	"time"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// ExecutorLost is the reason of a request's failure when executors died while serving it.
const ExecutorLost = "executor_lost"

// LongestExecutorRetry bounds the backoff after an executor's own fault, so that work goes on soon after it is mended.
const LongestExecutorRetry = 10 * time.Second

// A stream that is running during several crashes, with no progress between them, backs off for a random and growing
// time. The stream that causes the crashes then soon runs at other times than the rest, and is the only one to fail as
// a crash loop.
const (
	crashesBeforeDelay = 3
	mostCrashes        = 8
)

// AfterCrashes returns how long a stream backs off, or the crash-loop failure that stops it. jitter is from 0 to 1.
func AfterCrashes(service string, crashes int, jitter float64) (time.Duration, *harnessv1.Failure) {
	switch {
	case crashes >= mostCrashes:
		return 0, CrashLoop(service, crashes)
	case crashes >= crashesBeforeDelay:
		return time.Duration(float64(time.Second<<(crashes-crashesBeforeDelay)) * (0.5 + jitter)), nil
	}
	return 0, nil
}

// CrashLoop describes a task that is stopped because a service keeps dying while it runs the task.
func CrashLoop(service string, crashes int) *harnessv1.Failure {
	return Fatal("crash_loop", fmt.Sprintf(
		"The task was set aside: its %s died at least %d times with no progress between. Read that service's logs, then resume the task.", service, crashes))
}
