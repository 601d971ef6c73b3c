package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/piharness/pi-harness/bench/internal/report"
	"github.com/piharness/pi-harness/bench/internal/systems"
	"github.com/piharness/pi-harness/bench/internal/usage"
	"github.com/piharness/pi-harness/bench/internal/workload"
	"github.com/piharness/pi-harness/test/fleet"
)

const (
	tasksAtOnce = 64
	// settle outlasts the repacking and the vacuum that follow the end of a task.
	settle = 1500 * time.Millisecond
	// patience ends a turn of a system that has hung.
	patience = 3 * time.Minute
)

var (
	readCalls      = workload.Script{Kind: workload.Read, Steps: 50}
	externalCalls  = workload.Script{Kind: workload.External, Steps: 50}
	workspaceCalls = workload.Script{Kind: workload.Workspace, Steps: 10}
	// shortTasks show what a task costs apart from its steps.
	shortTasks = workload.Script{Kind: workload.Read, Steps: 5}
)

// A contestant is a system under the name that -systems gives it.
type contestant struct {
	key string
	*systems.System
}

func (b *bench) start(ctx context.Context, key string) (*systems.System, error) {
	switch key {
	case "four", "one":
		h, err := systems.StartHarness(ctx, b.Site, fleet.Options{OneProcess: key == "one"})
		return h.System, err
	case "traced":
		return systems.StartTracedHarness(ctx, b.Site)
	case "dbos":
		return systems.StartDBOS(ctx, b.Site)
	case "restate":
		return systems.StartRestate(ctx, b.Site, systems.RestateOptions{})
	case "floor":
		return systems.StartFloor(b.Site)
	}
	return nil, fmt.Errorf("there is no system %q: choose from four, one, traced, dbos, restate and floor", key)
}

func (b *bench) startContestants(ctx context.Context) error {
	for _, key := range strings.Split(*chosenSystems, ",")[len(b.running):] {
		system, err := b.start(ctx, key)
		if err != nil {
			return err
		}
		b.running = append(b.running, contestant{key, system})
	}
	return nil
}

func (b *bench) stopContestants() {
	for _, c := range b.running {
		c.Stop()
	}
	b.running = nil
}

// A score is one system's turns at one script.
type score struct {
	// rates has the steps per second of each turn under load, in which it took steps and spent cpu.
	rates []float64
	steps int64
	cpu   usage.CPU
	// These are of tasks that ran alone. meanSteps has the mean time of each task's steps.
	stepTimes, meanSteps, taskTimes []time.Duration
}

// steps gives each system its turns in rotation, so that a change in the machine's speed falls on all alike.
func (b *bench) steps(ctx context.Context, script workload.Script) error {
	if err := b.startContestants(ctx); err != nil {
		return err
	}
	scores := map[string]*score{}
	for _, c := range b.running {
		scores[c.key] = &score{cpu: usage.CPU{}}
		// Connections, prepared statements and the executor's copy of the tree are made before the clock starts.
		if _, err := load(ctx, c.System, workload.Script{Kind: script.Kind, Steps: 2}, tasksAtOnce, 0, nil); err != nil {
			return err
		}
	}
	for round := range *rounds {
		for i := range b.running {
			c := b.running[(round+i)%len(b.running)]
			if err := scores[c.key].takeTurn(ctx, c.System, script); err != nil {
				return err
			}
		}
	}
	b.printScores(script, scores)
	b.judge(script, scores)
	return nil
}

func (s *score) runAlone(ctx context.Context, system *systems.System, script workload.Script) error {
	_, err := load(ctx, system, script, 1, *turn/6, func(task *workload.Task, took time.Duration) {
		steps := task.StepTimes()
		s.stepTimes, s.meanSteps, s.taskTimes = append(s.stepTimes, steps...), append(s.meanSteps, report.Mean(steps)), append(s.taskTimes, took)
	})
	return err
}

// stepTime is the median task's mean step. The median of single steps would hide a wait that comes at every third one.
func (s *score) stepTime() float64 { return millis(report.Median(s.meanSteps)) }

const stepTimeColumn = "ms a step, one task (single steps' median, p99)"

func (s *score) stepTimeCell() string {
	return fmt.Sprintf("%s (%s, %s)", report.Number(s.stepTime()), report.Millis(report.Median(s.stepTimes)), report.Millis(report.Quantile(s.stepTimes, 0.99)))
}

func (s *score) takeTurn(ctx context.Context, system *systems.System, script workload.Script) error {
	if err := s.runAlone(ctx, system, script); err != nil {
		return err
	}
	before, began := cpuOf(system), time.Now()
	steps, err := load(ctx, system, script, tasksAtOnce, *turn, nil)
	s.rates, s.steps = append(s.rates, float64(steps)/time.Since(began).Seconds()), s.steps+steps
	// What a system does after its last answer is its own cost, and not the next one's.
	time.Sleep(settle)
	s.cpu.Add(before, cpuOf(system))
	return err
}

// load keeps that many tasks running. It starts none after the duration, and returns the steps taken once all have ended.
func load(ctx context.Context, system *systems.System, script workload.Script, tasks int, duration time.Duration, each func(*workload.Task, time.Duration)) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, duration+patience)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	var steps atomic.Int64
	end := time.Now().Add(duration)
	for range tasks {
		group.Go(func() error {
			for more := true; more; more = time.Now().Before(end) {
				began := time.Now()
				task, err := system.Run(ctx, script)
				if err != nil {
					return err
				}
				steps.Add(int64(script.Steps))
				if each != nil {
					each(task, time.Since(began))
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return steps.Load(), err
}

// ownRole is this process: the scripted model, the submitting client, and the NATS server of the four processes.
const ownRole = "driver"

func cpuOf(system *systems.System) usage.CPU {
	cpu := usage.CPUOf(system.Roots())
	var own syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &own) // It fails only on bad arguments.
	cpu[ownRole] = time.Duration(own.Utime.Nano() + own.Stime.Nano())
	return cpu
}

func (b *bench) printScores(script workload.Script, scores map[string]*score) {
	table := report.Table{
		Title:   fmt.Sprintf("`%s` calls, %d steps a task", script.Kind, script.Steps),
		Columns: []string{"system", fmt.Sprintf("steps/s, %d tasks (range)", tasksAtOnce), stepTimeColumn, "ms a task, one task", "CPU µs a step", "of which"},
	}
	for _, c := range b.running {
		s := scores[c.key]
		var shares []string
		for _, role := range slices.Sorted(maps.Keys(s.cpu)) {
			shares = append(shares, fmt.Sprintf("%s %d", role, s.cpu[role].Microseconds()/s.steps))
		}
		table.Add(c.Name,
			fmt.Sprintf("%s (%s-%s)", report.Number(report.Median(s.rates)), report.Number(slices.Min(s.rates)), report.Number(slices.Max(s.rates))),
			s.stepTimeCell(),
			report.Millis(report.Median(s.taskTimes)),
			report.Number(float64(s.cpu.Total().Microseconds()/s.steps)), strings.Join(shares, ", "))
	}
	table.Print(b.out)
}

func (b *bench) judge(script workload.Script, scores map[string]*score) {
	if scores["four"] == nil || scores["dbos"] == nil || scores["restate"] == nil {
		return
	}
	var c comparison
	switch {
	case script.Kind == workload.External:
		c = comparison{key: "external", measure: "steps a second, MCP calls", target: 1.3}
	case script.Kind == workload.Workspace:
		c = comparison{key: "workspace", measure: "steps a second, shell commands", target: 1}
	case script.Steps == shortTasks.Steps:
		c = comparison{key: "short", measure: "steps a second, five-step tasks", target: 1.3}
	default:
		c = comparison{key: "throughput", measure: "steps a second, reading files", target: 2}
		b.compareLatency("latency", "ms a step, one task", scores, 3)
	}
	c.moreIsBetter = true
	b.compareWithPeers(c, scores, func(s *score) float64 { return report.Median(s.rates) })
}

func (b *bench) compareLatency(key, measure string, scores map[string]*score, target float64) {
	b.compareWithPeers(comparison{key: key, measure: measure, target: target}, scores, (*score).stepTime)
}

// compareWithPeers sets the four processes beside whichever peer did better.
func (b *bench) compareWithPeers(c comparison, scores map[string]*score, figure func(*score) float64) {
	c.ours = figure(scores["four"])
	dbos, restate := c, c
	dbos.peer, dbos.peers = "DBOS", figure(scores["dbos"])
	restate.peer, restate.peers = "Restate", figure(scores["restate"])
	if dbos.ratio() < restate.ratio() {
		b.compare(dbos)
	} else {
		b.compare(restate)
	}
}
