package main

import (
	"context"
	"fmt"
	"time"

	"github.com/piharness/pi-harness/bench/internal/report"
	"github.com/piharness/pi-harness/bench/internal/systems"
	"github.com/piharness/pi-harness/bench/internal/workload"
	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/test/fleet"
)

const (
	workerConfig = `agents: {reader: {runtime: go, tools: [read]}}
pipelines: {outside: {stages: [{agent: reader}]}}
`
	earlyCall, lateCall = 20, 2000
	// nearbyCalls on each side of a call are timed with it, since one call says little.
	nearbyCalls = 15
)

// outsideWorker compares an early call of a worker's turn with a late one.
func (b *bench) outsideWorker(ctx context.Context) error {
	return b.withHarnessOf(ctx, fleet.Options{Config: workerConfig}, patience, func(ctx context.Context, h *systems.Harness) error {
		var early, late []time.Duration
		for range *rounds {
			times, err := timeWorkersCalls(ctx, h, lateCall+nearbyCalls)
			if err != nil {
				return err
			}
			early = append(early, times[earlyCall-nearbyCalls:earlyCall+nearbyCalls]...)
			late = append(late, times[lateCall-nearbyCalls:]...)
		}
		b.targets.Add("an outside worker's 20th read; its 2,000th", spread(early)+"; "+spread(late)+" ms", "the same, within a quarter",
			report.Verdict(report.Median(late) < report.Median(early)*5/4))
		return nil
	})
}

func timeWorkersCalls(ctx context.Context, h *systems.Harness, calls int) ([]time.Duration, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	timed := make(chan time.Duration, calls)
	read := func(ctx context.Context, job *piharness.Job) error {
		for i := range calls {
			began := time.Now()
			result, err := job.CallTool(ctx, "read", fmt.Sprintf(`{"path": %q}`, workload.Path(i%workload.Texts)))
			if err != nil {
				return err
			} else if result.GetIsError() {
				return job.Decline(ctx, result.GetOutput())
			}
			timed <- time.Since(began)
		}
		return job.Done(ctx, "Read them all.")
	}
	go func() { _ = h.Fleet.Client.Serve(ctx, piharness.Worker{Agents: []string{"reader"}, Handle: read}) }() // Its failure fails the task.
	spec := h.Spec("Read the files.")
	spec.Pipeline = "outside"
	if _, err := systems.Succeed(ctx, h.Fleet.Client, spec); err != nil {
		return nil, err
	}
	times := make([]time.Duration, calls)
	for i := range times {
		times[i] = <-timed
	}
	return times, nil
}
