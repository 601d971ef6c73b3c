package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/piharness/pi-harness/bench/internal/report"
	"github.com/piharness/pi-harness/bench/internal/systems"
	"github.com/piharness/pi-harness/bench/internal/usage"
	"github.com/piharness/pi-harness/bench/internal/workload"
	"github.com/piharness/pi-harness/test/fleet"
)

const (
	liveSessions = 5000
	queuedTasks  = 100000
	// historySteps make 100 KB of replies and results.
	historySteps = 33
)

// withHarness runs a measurement on four new processes.
func (b *bench) withHarness(ctx context.Context, limit time.Duration, measure func(context.Context, *systems.Harness) error) error {
	b.stopContestants()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	h, err := systems.StartHarness(ctx, b.Site, fleet.Options{})
	if err != nil {
		return err
	}
	defer h.Stop()
	return measure(ctx, h)
}

// repeat calls f that many times, tasksAtOnce at a time.
func repeat(ctx context.Context, times int, f func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var calls atomic.Int64
	for range tasksAtOnce {
		group.Go(func() (err error) {
			for err == nil && calls.Add(1) <= int64(times) {
				err = f(ctx)
			}
			return err
		})
	}
	return group.Wait()
}

func scaled(count int) int { return max(1, int(float64(count)**scale)) }

// sessions builds each history step by step, and then the model stops answering.
func (b *bench) sessions(ctx context.Context) error {
	release := make(chan struct{})
	defer close(release)
	return b.withHarness(ctx, 2*patience, func(ctx context.Context, h *systems.Harness) error {
		err := repeat(ctx, scaled(liveSessions), func(ctx context.Context) error {
			arrived := make(chan struct{})
			task := b.Model.Expect(workload.Script{Kind: workload.Read, Steps: historySteps, Before: holdFirst(historySteps, arrived, release)})
			defer b.Model.Forget(task)
			if _, err := h.Fleet.Client.Submit(ctx, h.Spec(task.Goal())); err != nil {
				return err
			}
			select {
			case <-arrived:
			case <-ctx.Done():
			}
			return task.Check()
		})
		if err != nil {
			return err
		}
		byRole, total := map[string]int64{}, int64(0)
		for _, p := range usage.Trees(h.Roots()) {
			size := p.Memory()
			byRole[p.Role], total = byRole[p.Role]+size, total+size
		}
		var shares []string
		for _, role := range slices.Sorted(maps.Keys(byRole)) {
			shares = append(shares, fmt.Sprintf("%s %d", role, byRole[role]/1e6))
		}
		b.targets.Add(fmt.Sprintf("%d live sessions waiting on a model, 100 KB of history each", scaled(liveSessions)),
			fmt.Sprintf("%d MB (%s)", total/1e6, strings.Join(shares, ", ")), "under 2 GB for 5,000", report.Verdict(total < int64(2e9**scale)))
		return nil
	})
}

// idle queues tasks with no orchestrator to take them, and compares the CPU then with that of the empty fleet.
func (b *bench) idle(ctx context.Context) error {
	return b.withHarness(ctx, 2*patience, func(ctx context.Context, h *systems.Harness) error {
		h.Fleet.Of("orchestrator")[0].Terminate()
		percent := func() float64 {
			const settle, watch = 3 * time.Second, 5 * time.Second
			time.Sleep(settle)
			before := cpuOf(h.System).Total()
			time.Sleep(watch)
			return 100 * float64(cpuOf(h.System).Total()-before) / float64(watch)
		}
		empty := percent()
		err := repeat(ctx, scaled(queuedTasks), func(ctx context.Context) error {
			_, err := h.Fleet.Client.Submit(ctx, h.Spec("Wait in the queue."))
			return err
		})
		if err != nil {
			return err
		}
		full := percent()
		b.targets.Add(fmt.Sprintf("idle CPU with %d queued tasks", scaled(queuedTasks)),
			fmt.Sprintf("%.1f%% of a core, and %.1f%% with none", full, empty), "no more (within 1% of a core)", report.Verdict(full-empty < 1))
		return nil
	})
}
