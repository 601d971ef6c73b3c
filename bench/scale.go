package main

import (
	"context"
	"errors"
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
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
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
	return b.withHarnessOf(ctx, fleet.Options{}, limit, measure)
}

func (b *bench) withHarnessOf(ctx context.Context, options fleet.Options, limit time.Duration, measure func(context.Context, *systems.Harness) error) error {
	b.stopContestants()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	h, err := systems.StartHarness(ctx, b.Site, options)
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

// idle compares the empty fleet's CPU with that when tasks are queued, with no orchestrator to take them, and then
// with that when they all wait for a person.
func (b *bench) idle(ctx context.Context) error {
	options := fleet.Options{Config: "pipelines: {ask: {stages: [{agent: person}]}}\n"}
	return b.withHarnessOf(ctx, options, 4*patience, func(ctx context.Context, h *systems.Harness) error {
		var failures []error
		// A full fleet is watched for long enough to see what it does once a minute.
		const briefly, fully = 10 * time.Second, 65 * time.Second
		percent := func(watch time.Duration) float64 {
			// Postgres tidies up once after a burst of writes, which is not what idling costs.
			failures = append(failures, h.Vacuum(ctx))
			time.Sleep(settle)
			before := cpuOf(h.System).Total()
			time.Sleep(watch)
			return 100 * float64(cpuOf(h.System).Total()-before) / float64(watch)
		}
		record := func(what string, empty, full float64) {
			b.targets.Add(fmt.Sprintf("idle CPU with %d tasks %s, once vacuumed", scaled(queuedTasks), what),
				fmt.Sprintf("%.1f%% of a core, and %.1f%% with none", full, empty), "no more (within 1% of a core)", report.Verdict(full-empty < 1))
		}
		orchestrator := h.Fleet.Of("orchestrator")[0]
		whole := percent(briefly)
		orchestrator.Terminate()
		withoutOrchestrator := percent(briefly)
		err := repeat(ctx, scaled(queuedTasks), func(ctx context.Context) error {
			spec := h.Spec("Wait for a person.")
			spec.Pipeline = "ask"
			_, err := h.Fleet.Client.Submit(ctx, spec)
			return err
		})
		if err != nil {
			return err
		}
		record("queued", withoutOrchestrator, percent(fully))

		began := time.Now()
		if err := orchestrator.Start(); err != nil {
			return err
		}
		if err := awaitAllWaiting(ctx, h); err != nil {
			return err
		}
		b.targets.Add("that queue, worked off until each task waits for a person", fmt.Sprintf("%.0f s", time.Since(began).Seconds()), "", "")
		record("waiting", whole, percent(fully))
		return errors.Join(failures...)
	})
}

func awaitAllWaiting(ctx context.Context, h *systems.Harness) error {
	others := &harnessv1.ListTasksRequest{PageSize: 1, States: []harnessv1.TaskState{
		harnessv1.TaskState_TASK_STATE_QUEUED, harnessv1.TaskState_TASK_STATE_RUNNING, harnessv1.TaskState_TASK_STATE_SUCCEEDED, harnessv1.TaskState_TASK_STATE_FAILED,
	}}
	for ; ; time.Sleep(time.Second) {
		page, err := h.Fleet.Client.Tasks.ListTasks(ctx, others)
		if err != nil || len(page.GetTasks()) == 0 {
			return err
		}
		if task := page.GetTasks()[0]; task.GetState().Ended() {
			return fmt.Errorf("a task ended as %s: %s", task.GetState(), task.GetFailure().GetMessage())
		}
	}
}
