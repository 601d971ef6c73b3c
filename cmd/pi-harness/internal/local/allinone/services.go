package allinone

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/piharness/pi-harness/internal/platform/service"
	"github.com/piharness/pi-harness/internal/platform/telemetry"
	"github.com/piharness/pi-harness/services/checkpoint"
	"github.com/piharness/pi-harness/services/executor"
	"github.com/piharness/pi-harness/services/gateway"
	"github.com/piharness/pi-harness/services/orchestrator"
)

// The names are the same at every start, so that after a crash the old incarnations end at once instead of
// waiting out their leases. They are the in-memory addresses too.
const (
	checkpointName   = "local-checkpoint"
	executorName     = "local-executor"
	orchestratorName = "local-orchestrator"
	gatewayName      = "local-gateway"
)

// replyDrain is short because a person waits for the stop. A reply that misses it is asked for again.
const replyDrain = 3 * time.Second

// startServices runs the four, and calls fail when one ends. They stop in the reverse order, so that each
// drains while those that it needs are still there.
func (s Server) startServices(stores *stores, tracing *telemetry.Tracing, fail context.CancelCauseFunc) (stop func() error) {
	links := service.InProcess()
	var stops []func() error
	start := func(name string, run func(context.Context) error) {
		ctx, cancel := context.WithCancel(context.Background())
		ended := make(chan error, 1)
		go func() {
			err := run(ctx)
			if ctx.Err() != nil && errors.Is(err, context.Canceled) {
				err = nil
			}
			fail(fmt.Errorf("%s ended", name))
			ended <- err
		}()
		stops = append(stops, func() error {
			cancel()
			return <-ended
		})
	}

	checkpointListener, executorListener, orchestratorListener := links.Listen(checkpointName), links.Listen(executorName), links.Listen(orchestratorName)
	start(checkpointName, func(ctx context.Context) error {
		return checkpoint.Run(ctx, checkpoint.Config{
			Name: checkpointName, Retention: s.Harness.Retention, Log: s.Log.With("service", "checkpoint"), Tracing: tracing,
			Listener: checkpointListener, Links: links, NATS: stores.nats, DatabaseURL: stores.databaseURL, DatabaseFault: stores.databaseFault,
			BucketURL: os.Getenv(checkpoint.BucketVariable),
		})
	})
	start(executorName, func(ctx context.Context) error {
		return executor.Run(ctx, executor.Config{
			Name: executorName, Harness: s.Harness, Log: s.Log.With("service", "executor"), Tracing: tracing,
			Listener: executorListener, Links: links, Checkpoint: checkpointName,
			Address: executorName, DataDir: s.Home.Path("executor"), Hidden: []string{string(s.Home)},
		})
	})
	start(orchestratorName, func(ctx context.Context) error {
		return orchestrator.Run(ctx, orchestrator.Config{
			Name: orchestratorName, Harness: s.Harness, Log: s.Log.With("service", "orchestrator"), Tracing: tracing,
			Listener: orchestratorListener, Links: links, Checkpoint: checkpointName, NATS: stores.nats, Drain: replyDrain,
		})
	})
	start(gatewayName, func(ctx context.Context) error {
		return gateway.Run(ctx, gateway.Config{
			Harness: s.Harness, Log: s.Log.With("service", "gateway"), Tracing: tracing,
			Listener: s.Listener, Links: links, Checkpoint: checkpointName, NATS: stores.nats,
			AdminToken: s.Token, LocalSources: true,
		})
	})

	return func() (err error) {
		for _, stop := range slices.Backward(stops) {
			err = errors.Join(err, stop())
		}
		return err
	}
}
