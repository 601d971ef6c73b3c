package verify

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/testreport"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	baselineFile = "baseline.json"
	// trialTime is shared among the commands. A missing program shows within milliseconds, a missing module soon after.
	trialTime    = time.Second
	minTrialTime = 500 * time.Millisecond
)

// Runs holds the runs on the starting tree, by command. Tasks store it, so its fields keep their names.
type Runs map[string]baselineRun

type baselineRun struct {
	testreport.Run
	Obstacle string
}

func loadBaseline(ctx context.Context, store snapshot.Store, id string) (Runs, error) {
	runs := Runs{}
	if id == "" {
		return runs, nil
	}
	// It goes when the middle steps of an ended task are pruned. If the task is then taken up again, the suite runs again.
	root, _ := hex.DecodeString(id)
	if missing, err := store.FindMissing(ctx, [][]byte{root}); err != nil || len(missing) > 0 {
		return runs, err
	}
	text, err := snapshot.ReadFile(ctx, store, id, baselineFile, math.MaxInt32)
	if err == nil {
		err = json.Unmarshal(text, &runs)
	}
	if err != nil {
		return nil, fmt.Errorf("read the starting tree's test results: %w", err)
	}
	return runs, nil
}

func (j *judge) remember(c *command, run *testreport.Run) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.baseline[c.text] = baselineRun{*run, j.obstacle(run)}
}

func (j *judge) remembered(c *command) (baselineRun, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	run, known := j.baseline[c.text]
	return run, known
}

// before returns how a command that counts as evidence does on the starting tree.
func (j *judge) before(c *command) *testreport.Run {
	if run, known := j.remembered(c); known {
		return &run.Run
	}
	group := j.group(c)
	runs := j.runOn(j.base, group, testreport.Options{})
	for i, run := range runs {
		j.remember(group[i], run)
	}
	return runs[slices.Index(group, c)]
}

func (j *judge) obstacleBefore(c *command) string {
	j.before(c)
	run, _ := j.remembered(c)
	return run.Obstacle
}

// Baseline runs the request's suite on the starting tree, unless known has it. With StartOnly it instead gives the
// suite and each command about a second, unless they have been tried before; what ends in that time need not run again.
// Only a command that cannot start fails.
func Baseline(ctx context.Context, store snapshot.Store, open Opener, req *executorv1.VerifyRequest, known Runs, tried bool) (*executorv1.VerifyResponse, Runs, error) {
	j, err := newJudge(ctx, snapshot.Cached(store), open, req)
	if err != nil {
		return nil, nil, err
	}
	defer j.close()
	maps.Copy(j.baseline, known)
	j.result = "none" // No snapshot has this id.
	v := &harnessv1.Verification{Snapshot: j.base}
	if req.BaselineOnly {
		v.Checks = []*harnessv1.CheckResult{j.checkResult(j.suite.text, j.before(j.suite))}
	} else if !tried {
		v.Checks = j.trial()
	}
	for _, check := range v.Checks {
		check.Passed = !check.Unrunnable
	}
	v.Passed = allPassed(v.Checks)
	if err := context.Cause(j.ctx); err != nil {
		return nil, nil, err
	}
	summary, err := j.storeBaseline()
	return &executorv1.VerifyResponse{Verification: v, Baseline: summary}, j.baseline, err
}

// trial starts the checks in one copy and the suite in another.
func (j *judge) trial() []*harnessv1.CheckResult {
	var ofSuite []*harnessv1.CheckResult
	if _, known := j.baseline[j.req.Suite]; j.suite != nil && !known {
		j.background.Go(func() { ofSuite = j.try([]*command{j.suite}) })
	}
	results := j.try(j.checks)
	j.background.Wait()
	return append(results, ofSuite...)
}

func (j *judge) try(commands []*command) (results []*harnessv1.CheckResult) {
	if len(commands) == 0 {
		return nil
	}
	files, err := j.open(j.ctx, j.base, true)
	if err != nil {
		j.fail(err)
		return nil
	}
	defer func() { _ = files.Close() }()
	allEnded := true
	for _, c := range commands {
		run, err := j.collect(files, c, testreport.Options{}, max(minTrialTime, trialTime/time.Duration(len(commands))))
		if err != nil {
			j.fail(err)
			return nil
		}
		results = append(results, j.checkResult(c.text, run))
		// A check may fail only because the one before it was stopped.
		allEnded = allEnded && run.ExitCode != timedOut
		if allEnded {
			j.remember(c, run)
		}
	}
	return results
}

func (j *judge) storeBaseline() (*harnessv1.Baseline, error) {
	summary := &harnessv1.Baseline{}
	for text, run := range j.baseline {
		run.Output = "" // It has not been masked.
		j.baseline[text] = run
		if text != j.req.Suite {
			continue
		}
		summary.Suite, summary.Obstacle = text, run.Obstacle
		summary.Passing, summary.Failing = int32(len(run.Passing())), abridge(run.Failing())
		if len(summary.Failing) > 0 {
			summary.LeftOut = j.req.GetEnvironment().GetLocal().GetLeftOut()
		}
	}
	if len(j.baseline) == 0 {
		return nil, nil
	}
	text, err := json.Marshal(j.baseline)
	if err != nil {
		return nil, err
	}
	editor := snapshot.NewEditor(j.store, "")
	editor.SetFile(baselineFile, 0o644, text)
	summary.Snapshot, err = editor.Commit(j.ctx)
	return summary, err
}
