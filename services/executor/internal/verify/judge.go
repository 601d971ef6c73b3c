package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/testreport"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/verify/testfiles"
)

// judge serves one request. It runs commands on trees as their results are needed, each at most once.
// The first error cancels ctx, after which every run is empty.
type judge struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	store  snapshot.Store
	open   Opener
	req    *executorv1.VerifyRequest

	base, result string
	split        *testfiles.Split
	// checks are the request's commands, less those that the suite answers for. suite is nil if there is none.
	checks []*command
	suite  *command

	background sync.WaitGroup
	mu         sync.Mutex
	runs       map[runKey]func() []*testreport.Run
	baseline   Runs
	// opened holds the changed files that the user's checks or the suite opened in the result, and exercised those
	// that a command opened to do more than look at them.
	opened, exercised map[string]bool
}

// command is a check or the suite.
type command struct {
	text  string
	trace *testfiles.Trace
	// isEvidence is set for the user's and the operator's commands, which can verify a result. An agent's command can
	// only refuse one.
	isEvidence bool

	// The rest is known once it has run on the result.
	after *testreport.Run
	findings
	// covered means that the suite runs all the tests that this check does.
	covered bool
}

func newJudge(ctx context.Context, store snapshot.Store, open Opener, req *executorv1.VerifyRequest) (*judge, error) {
	j := &judge{
		store: store, open: open, req: req, base: Base(req),
		runs: map[runKey]func() []*testreport.Run{}, opened: map[string]bool{}, exercised: map[string]bool{},
	}
	var err error
	if j.baseline, err = loadBaseline(ctx, store, req.GetWhole().GetBaseline()); err != nil {
		return nil, err
	}
	if req.Suite != "" {
		j.suite = &command{text: req.Suite, isEvidence: true}
	}
	for _, text := range req.Commands {
		if !j.isSuite(text) {
			j.checks = append(j.checks, &command{text: text, isEvidence: slices.Contains(req.GetWhole().GetChecks(), text)})
		}
	}
	for _, c := range j.commands() {
		if c.trace, err = testfiles.Follow(ctx, store, j.base, c.text); err != nil {
			return nil, err
		}
	}
	j.ctx, j.cancel = context.WithCancelCause(ctx)
	return j, nil
}

// close returns once every copy is closed.
func (j *judge) close() {
	j.cancel(nil)
	j.background.Wait()
}

func (j *judge) fail(err error) {
	if err != nil {
		j.cancel(err)
	}
}

// isSuite reports whether the suite's run can answer for a command. A user's check always runs as it is written.
func (j *judge) isSuite(text string) bool {
	ofUser := j.req.StartOnly || slices.Contains(j.req.GetWhole().GetChecks(), text)
	return j.suite != nil && (text == j.suite.text || !ofUser && testreport.SameTests(text, j.suite.text))
}

func (j *judge) commands() []*command {
	if j.suite == nil {
		return j.checks
	}
	return append([]*command{j.suite}, j.checks...)
}

// evidenceCommands returns the commands whose results count as evidence, the suite first.
func (j *judge) evidenceCommands() []*command {
	return slices.DeleteFunc(slices.Clone(j.commands()), func(c *command) bool { return !c.isEvidence || c.covered })
}

// judge fills in all of a verification that depends on running something.
func (j *judge) judge(v *harnessv1.Verification, changes []snapshot.Change) (err error) {
	j.result = v.Snapshot
	var traces []*testfiles.Trace
	for _, c := range j.evidenceCommands() {
		traces = append(traces, c.trace)
	}
	if len(traces) == 0 {
		j.split = &testfiles.Split{}
	} else if j.split, err = testfiles.New(j.ctx, j.store, j.base, j.result, changes, traces); err != nil {
		return err
	}

	j.runChecks()
	// The suite is the slowest part, so it does not run on a result that is already refused.
	if len(v.Violations) > 0 || slices.ContainsFunc(j.checks, func(c *command) bool { return c.after.ExitCode != 0 }) {
		v.Checks = j.checkResults()
		return context.Cause(j.ctx)
	}
	changed := j.compareAll()
	v.Checks, v.Suite, v.Violations = j.checkResults(), j.suiteReport(), abridge(j.violations())
	v.Passed = len(v.Violations) == 0 && allPassed(v.Checks) && (v.Suite == nil || v.Suite.Passed)
	if v.Passed && j.req.Whole != nil {
		v.Proof = j.prove(len(changes) > 0, changed)
	}
	return context.Cause(j.ctx)
}

// runChecks runs the checks on the result, and again if only tests that used to pass keep them from passing.
func (j *judge) runChecks() {
	if len(j.checks) == 0 {
		return
	}
	mayBeFlaky, anyFailed := true, false
	for i, run := range j.runOn(j.result, j.checks, testreport.Options{}) {
		c := j.checks[i]
		c.after = run
		if run.ExitCode != 0 {
			anyFailed = true
			mayBeFlaky = mayBeFlaky && c.isEvidence && !run.Tests[testreport.WholeCommand].Group && !slices.ContainsFunc(run.Failing(), func(name string) bool {
				return j.before(cmp.Or(j.suite, c)).Tests[name].Outcome != testreport.Passed
			})
		}
	}
	if !anyFailed || !mayBeFlaky {
		return
	}
	for i, run := range j.execute(j.result, j.checks, testreport.Options{Fresh: true}) {
		if c := j.checks[i]; run.ExitCode == 0 {
			c.after, c.flaky = run, c.after.Failing()
		}
	}
}

// checkResults reports on those of the request's commands that have run.
func (j *judge) checkResults() []*harnessv1.CheckResult {
	var results []*harnessv1.CheckResult
	for _, text := range j.req.Commands {
		c := j.suite
		if !j.isSuite(text) {
			c = j.checks[slices.IndexFunc(j.checks, func(check *command) bool { return check.text == text })]
		}
		if c.after == nil {
			continue
		}
		result := j.checkResult(text, c.after)
		if c == j.suite && len(c.flaky) > 0 {
			result.Passed = len(c.stillFailing()) == 0
		}
		cause := j.obstacle(c.after)
		if !result.Passed && cause != "" && slices.Contains(j.req.GetWhole().GetChecks(), text) && j.obstacleBefore(c) == cause {
			result.Obstacle = cause
		}
		results = append(results, result)
	}
	return results
}

func (j *judge) checkResult(text string, run *testreport.Run) *harnessv1.CheckResult {
	return &harnessv1.CheckResult{
		Command: text, Passed: run.ExitCode == 0, ExitCode: int32(run.ExitCode), Output: run.Output,
		Duration: durationpb.New(run.Duration), Unrunnable: j.unrunnable(run),
	}
}

func (j *judge) suiteReport() *harnessv1.SuiteReport {
	c := j.suite
	if c == nil {
		return nil
	}
	already := slices.DeleteFunc(c.stillFailing(), func(name string) bool { return slices.Contains(c.failing, name) })
	return &harnessv1.SuiteReport{
		Command: c.text, Output: c.after.Output, Passing: int32(c.passing),
		Passed:       len(c.failing)+len(c.removed)+len(c.skipped) == 0,
		NewlyFailing: abridge(c.failing), Removed: abridge(c.removed), NewlySkipped: abridge(c.skipped),
		AlreadyFailing: abridge(already), Flaky: abridge(c.flaky),
	}
}

// violations lists what the comparisons found, less what the suite's report holds.
func (j *judge) violations() (found []string) {
	seen := map[string]bool{}
	add := func(names []string, format string, c *command) {
		for _, name := range names {
			if violation := fmt.Sprintf(format, c.label(name)); !seen[violation] {
				seen[violation] = true
				found = append(found, violation)
			}
		}
	}
	for _, c := range j.evidenceCommands() {
		if c != j.suite {
			add(c.failing, "%s now fails", c)
			add(c.removed, "%s no longer runs", c)
			add(c.skipped, "%s is now skipped", c)
		}
		if len(c.rewritten) > 0 {
			files := strings.ReplaceAll(some(j.split.Paths(testfiles.File.ChangesTests)), "%", "%%")
			add(c.rewritten, "%s does not pass with the starting tree's tests, fixtures, settings and scripts: it needs the change to "+files, c)
		}
	}
	return found
}

// label names a test, or the command where that is all that a run reports.
func (c *command) label(name string) string {
	if name == testreport.WholeCommand {
		return "`" + c.text + "`"
	}
	return name
}

// stillFailing returns what fails on the result and is not flaky.
func (c *command) stillFailing() []string {
	return slices.DeleteFunc(c.after.Failing(), func(name string) bool { return slices.Contains(c.flaky, name) })
}
