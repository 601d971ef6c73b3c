package telemetry_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/piharness/pi-harness/internal/platform/telemetry"
)

type silentCollector struct{ sdktrace.SpanProcessor }

func (silentCollector) ForceFlush(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestADeadCollectorIsWaitedForOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracing := telemetry.New(silentCollector{})
		for range 2 {
			began := time.Now()
			for range 100 {
				_ = tracing.Flush(t.Context())
			}
			require.Equal(t, 2*time.Second, time.Since(began))
			time.Sleep(time.Minute)
		}
	})
}
