package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/piharness/pi-harness/bench/internal/report"
	"github.com/piharness/pi-harness/bench/internal/systems"
	"github.com/piharness/pi-harness/bench/internal/workload"
	"github.com/piharness/pi-harness/test/fleet"
)

// under records times whose median has a limit.
func (b *bench) under(measure string, times []time.Duration, limit time.Duration) {
	b.targets.Add(measure, spread(times)+" ms", "under "+limit.String(), report.Verdict(report.Median(times) < limit))
}

func (b *bench) bash(ctx context.Context) error {
	return b.withHarness(ctx, patience, func(ctx context.Context, h *systems.Harness) error {
		task, err := h.Run(ctx, workload.Script{Kind: workload.Nothing, Steps: scaled(200)})
		if err == nil {
			b.under("a step with a sandboxed `bash true`, model request and checkpoint included", task.StepTimes(), 8*time.Millisecond)
		}
		return err
	})
}

// home is a data folder, whose server the first command starts.
type home struct {
	*bench
	dir string
	env []string
}

func (b *bench) withHome(ctx context.Context, measure func(*home) error) error {
	b.stopContestants()
	dir, err := b.NewDir("home")
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "harness.yaml"), []byte(b.Config()), 0o600); err != nil {
		return err
	}
	h := &home{b, dir, append(fleet.CleanEnv(), "PI_HARNESS_HOME="+dir, "PATH="+b.Bin+":"+os.Getenv("PATH"))}
	defer func() { _, _ = shell(context.WithoutCancel(ctx), "", h.env, "pi-harness server stop") }()
	return measure(h)
}

// run is `pi-harness run` in a repository. It returns the time from its start to each model request.
func (h *home) run(ctx context.Context, repository string, script workload.Script, flags ...string) (times []time.Duration, err error) {
	task := h.Model.Expect(script)
	defer h.Model.Forget(task)
	began := time.Now()
	if _, err := shell(ctx, repository, h.env, "exec pi-harness run --pipeline solo "+strings.Join(flags, " ")+" '"+task.Goal()+"'"); !delivered(err) {
		return nil, err
	}
	for _, request := range task.Requests() {
		times = append(times, request.Time.Sub(began))
	}
	return times, task.Check()
}

// delivered reports whether a command succeeded, or only said that a task's result is not verified.
func delivered(err error) bool {
	exit, exited := errors.AsType[*exec.ExitError](err)
	return err == nil || exited && exit.ExitCode() == 4
}

// cli times the first run in a new data folder, which makes the database too, and then other commands.
func (b *bench) cli(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	repository, err := b.repository(ctx, 50)
	if err != nil {
		return err
	}
	var first, lists []time.Duration
	for range *rounds {
		err := b.withHome(ctx, func(h *home) error {
			times, err := h.run(ctx, repository, workload.Script{Kind: workload.Read})
			if err != nil {
				return err
			}
			first = append(first, times[0])
			for range 10 {
				took, err := shell(ctx, repository, h.env, "exec pi-harness list")
				if err != nil {
					return err
				}
				lists = append(lists, took)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	b.under("`run` with no server and no database yet, to the first model request", first, 2*time.Second)
	b.under("`list` with a server", lists, 50*time.Millisecond)
	return nil
}

// largeTasks runs tasks on a large repository. A task's first command has to wait for its copy of the workspace.
func (b *bench) largeTasks(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	repository, err := b.repository(ctx, scaled(largeFiles))
	if err != nil {
		return err
	}
	return b.withHome(ctx, func(h *home) error {
		var requests, copies []time.Duration
		for range 1 + *rounds {
			times, err := h.run(ctx, repository, workload.Script{Kind: workload.Nothing, Steps: 1}, "--accept", "'sleep 3.5'")
			if err != nil {
				return err
			}
			requests, copies = append(requests, times[0]), append(copies, times[1]-times[0])
		}
		cp, err := shell(ctx, repository, nil, "mkdir ../copy && cp -r ./* ../copy")
		if err != nil {
			return err
		}
		size := fmt.Sprintf("a repository of %d files with a slow check", scaled(largeFiles))
		b.targets.Add("the first task on "+size+", from `run` to the first model request, server start included", report.Millis(requests[0])+" ms", "", "")
		b.under("a later task on it, from `run` to the first model request", requests[1:], time.Second)
		b.targets.Add("one more copy of that workspace, with a first command in it",
			fmt.Sprintf("%s ms; `cp -r` takes %s ms", spread(copies[1:]), report.Millis(cp)), "a fifth of `cp -r`", report.Verdict(report.Median(copies[1:]) < cp/5))
		return nil
	})
}
