package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/testreport"
	"github.com/piharness/pi-harness/services/executor/internal/verify/testfiles"
)

type runKey struct{ tree, commands, only string }

// runOn is execute, once for each tree and list of commands.
func (j *judge) runOn(tree string, commands []*command, options testreport.Options) []*testreport.Run {
	key := runKey{tree: tree, only: strings.Join(options.Only, "\x00")}
	for _, c := range commands {
		key.commands += c.text + "\x00"
	}
	j.mu.Lock()
	if j.runs[key] == nil {
		j.runs[key] = sync.OnceValue(func() []*testreport.Run { return j.execute(tree, commands, options) })
	}
	run := j.runs[key]
	j.mu.Unlock()
	return run()
}

// group returns the commands that share a copy with c, so that a later check can use what an earlier one built.
func (j *judge) group(c *command) []*command {
	if c == j.suite {
		return []*command{c}
	}
	return slices.DeleteFunc(slices.Clone(j.checks), func(check *command) bool { return !check.isEvidence })
}

// on returns how a command that counts as evidence does on a tree.
func (j *judge) on(tree string, c *command, only []string) *testreport.Run {
	switch {
	case tree == j.result && c.after != nil:
		return c.after
	case tree == j.base:
		return j.before(c)
	}
	group := j.group(c)
	return j.runOn(tree, group, testreport.Options{Only: only})[slices.Index(group, c)]
}

// again is a second run of a command that counts as evidence, to tell a flaky test from a broken one.
func (j *judge) again(tree string, c *command, only []string) *testreport.Run {
	group := j.group(c)
	return j.execute(tree, group, testreport.Options{Fresh: true, Only: only})[slices.Index(group, c)]
}

// execute runs commands one after another in a fresh copy of a tree.
func (j *judge) execute(tree string, commands []*command, options testreport.Options) []*testreport.Run {
	runs := make([]*testreport.Run, len(commands))
	for i := range runs {
		runs[i] = &testreport.Run{}
	}
	if j.ctx.Err() == nil {
		j.fail(j.executeInto(runs, tree, commands, options))
	}
	return runs
}

func (j *judge) executeInto(runs []*testreport.Run, tree string, commands []*command, options testreport.Options) error {
	trusted := tree == j.req.GetEnvironment().GetBaseSnapshot() && !slices.ContainsFunc(commands, func(c *command) bool { return !c.isEvidence })
	files, err := j.open(j.ctx, tree, trusted)
	if err != nil {
		return err
	}
	defer func() { _ = files.Close() }()
	for i, c := range commands {
		stopWatching := func() {}
		if tree == j.result && c.isEvidence {
			if stopWatching, err = j.watch(files, c); err != nil {
				return err
			}
		}
		// The checks may hang on any tree but the result, since that may be the fault that the task is to fix.
		// On another attempt's code, so may the suite.
		var limit time.Duration
		if (c != j.suite || len(j.req.Candidates) > 0) && tree != j.result && c.after != nil {
			limit = time.Minute + 10*c.after.Duration
		}
		run, err := j.collect(files, c, options, limit)
		stopWatching()
		if err != nil {
			return err
		}
		runs[i] = run
	}
	return nil
}

// timedOut is the exit code of a run that collect stopped.
const timedOut = -1

// collect runs one command, for no longer than limit unless that is zero.
func (j *judge) collect(files Copy, c *command, options testreport.Options, limit time.Duration) (*testreport.Run, error) {
	ctx, cancel := j.ctx, func() {}
	if limit > 0 {
		ctx, cancel = context.WithTimeout(ctx, limit)
	}
	defer cancel()
	options.Plain = c != j.suite && len(c.trace.Runners) == 0
	run, err := testreport.Collect(ctx, files.Run, c.text, options)
	switch {
	case ctx.Err() != nil && j.ctx.Err() == nil:
		failure := testreport.Result{Outcome: testreport.Failed, Group: true}
		return &testreport.Run{ExitCode: timedOut, StoppedEarly: "it took too long", Tests: map[string]testreport.Result{testreport.WholeCommand: failure}}, nil
	case err != nil:
		return nil, fmt.Errorf("run the check %q: %w", c.text, err)
	}
	return run, nil
}

// maxWatched stays under the smallest usual limit on inotify watches. Files past it count as never opened.
const maxWatched = 2000

func watchable(file testfiles.File) bool {
	return file.Role != testfiles.Documentation && file.New.GetKind() == snapshot.File
}

// watch notes which changed files a command opens, until the function that it returns is called.
func (j *judge) watch(files Copy, c *command) (stop func(), err error) {
	paths := j.split.Paths(watchable)
	if len(paths) == 0 {
		return func() {}, nil
	}
	opened, err := files.Watch(j.ctx, paths[:min(len(paths), maxWatched)])
	if err != nil {
		return nil, fmt.Errorf("watch the changed files: %w", err)
	}
	return func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		for _, path := range opened() {
			j.opened[path] = true
			if !c.trace.OnlyInspects {
				j.exercised[path] = true
			}
		}
	}, nil
}
