package service

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestALargeHeapIsNotLeftToDouble(t *testing.T) {
	t.Setenv("GOGC", "")
	PaceCollector()
	paced := func(fits func(percent uint64) bool) func() bool {
		return func() bool {
			runtime.GC()
			percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
			metrics.Read(percent)
			return fits(percent[0].Value.Uint64())
		}
	}
	conversations := make([]byte, 4*headroom)
	require.Eventually(t, paced(func(percent uint64) bool { return percent == leastPercent }), time.Minute, 10*time.Millisecond)
	runtime.KeepAlive(conversations)
	require.Eventually(t, paced(func(percent uint64) bool { return percent > leastPercent }), time.Minute, 10*time.Millisecond)
}
