package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/piharness/pi-harness/bench/internal/report"
	"github.com/piharness/pi-harness/bench/internal/systems"
	"github.com/piharness/pi-harness/bench/internal/workload"
	"github.com/piharness/pi-harness/test/fleet"
)

const killAtStep = 20

// A survivor is a system whose agent loop is killed.
type survivor struct {
	*systems.System
	how string
	// alone is set when no other replica would take over, so the killed one is started again at once.
	alone bool
	times []time.Duration
}

// failover kills the process that runs the agent's loop while it waits for the model, and times the next request.
func (b *bench) failover(ctx context.Context) error {
	b.stopContestants()
	survivors := []*survivor{
		{how: "a second orchestrator"},
		{how: "started again at once, since only its hosted service moves workflows", alone: true},
		{how: "a second replica behind a balancer, default retries"},
		{how: "the same, with the first retry after 1 ms"},
	}
	starts := []func() (*systems.System, error){
		func() (*systems.System, error) {
			h, err := systems.StartHarness(ctx, b.Site, fleet.Options{Replicas: map[string]int{"orchestrator": 2}})
			return h.System, err
		},
		func() (*systems.System, error) { return systems.StartDBOS(ctx, b.Site) },
		func() (*systems.System, error) {
			return systems.StartRestate(ctx, b.Site, systems.RestateOptions{Balanced: true})
		},
		func() (*systems.System, error) {
			return systems.StartRestate(ctx, b.Site, systems.RestateOptions{Balanced: true, Retry: time.Millisecond})
		},
	}
	for i, s := range survivors {
		var err error
		s.System, err = starts[i]()
		if err != nil {
			return err
		}
		defer s.Stop()
	}
	for range 3**rounds + 2 {
		for _, s := range survivors {
			took, err := b.kill(ctx, s)
			if err != nil {
				return fmt.Errorf("%s: %w", s.Name, err)
			}
			s.times = append(s.times, took)
		}
	}

	table := report.Table{Title: "Failover", Columns: []string{"system", "what takes over", "ms from `kill -9` to the next model request (range)"}}
	var medians []time.Duration
	for _, s := range survivors {
		medians = append(medians, report.Median(s.times))
		table.Add(s.Name, s.how, spread(s.times))
	}
	table.Print(b.out)
	best := slices.Index(medians[1:], slices.Min(medians[1:])) + 1
	b.compare(comparison{
		key: "failover", measure: "ms from `kill -9` to the next step", target: 2,
		ours: millis(medians[0]), peers: millis(medians[best]), peer: survivors[best].Name,
	})
	return nil
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

// spread writes a median and a range in milliseconds.
func spread(times []time.Duration) string {
	return fmt.Sprintf("%s (%s-%s)", report.Millis(report.Median(times)), report.Millis(slices.Min(times)), report.Millis(slices.Max(times)))
}

func (b *bench) kill(ctx context.Context, s *survivor) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	arrived, over := make(chan struct{}), make(chan struct{})
	defer close(over)
	task := b.Model.Expect(workload.Script{Kind: workload.Read, Steps: killAtStep + 1, Before: holdFirst(killAtStep, arrived, over)})
	defer b.Model.Forget(task)
	finished := make(chan error, 1)
	go func() { finished <- s.Submit(ctx, task.Goal()) }()
	select {
	case <-arrived:
	case err := <-finished:
		return 0, fmt.Errorf("the task ended before the kill: %w", err)
	}
	// Real models take seconds, so whatever is written in the background has been by now.
	time.Sleep(100 * time.Millisecond)
	before := task.Requests()
	victim := s.Processes[slices.IndexFunc(s.Processes, func(p *fleet.Process) bool { return p.Name == before[len(before)-1].Replica })]
	killed := time.Now()
	victim.Kill()
	// With one replica the submitter's connection dies too, and only the model sees the task go on.
	if err := <-finished; err != nil && !s.alone {
		return 0, err
	}
	if err := victim.Start(); err != nil {
		return 0, err
	}
	if err := await(ctx, func() bool { return task.Check() == nil }); err != nil {
		return 0, task.Check()
	}
	// The replica gets time to join before the next kill.
	time.Sleep(200 * time.Millisecond)
	next := task.Requests()[len(before)]
	if next.Step != killAtStep {
		return 0, fmt.Errorf("it went on from step %d, not %d", next.Step, killAtStep)
	}
	return next.Time.Sub(killed), nil
}

// holdFirst closes arrived at the first request for a step, and keeps that one waiting until release is closed.
func holdFirst(step int, arrived, release chan struct{}) func(int) {
	first := make(chan struct{}, 1)
	first <- struct{}{}
	close(first)
	return func(at int) {
		if at != step {
			return
		}
		if _, isFirst := <-first; isFirst {
			close(arrived)
			<-release
		}
	}
}

func await(ctx context.Context, done func() bool) error {
	for ; !done(); time.Sleep(10 * time.Millisecond) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}
