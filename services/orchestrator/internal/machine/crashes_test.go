package machine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWorkStepsBackFurtherWithEachCrashAndIsThenSetAside(t *testing.T) {
	for crashes, seconds := range []time.Duration{0, 0, 0, 1, 2, 4, 8, 16} {
		delay, failure := AfterCrashes("executor", crashes, 0.5)
		require.Nil(t, failure)
		require.Equal(t, seconds*time.Second, delay)
	}
	_, failure := AfterCrashes("executor", 8, 0.5)
	require.Equal(t, "crash_loop", failure.GetReason())
}
