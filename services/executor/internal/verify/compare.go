package verify

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/tools/testreport"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/verify/testfiles"
)

const (
	absent  = testreport.Absent
	skipped = testreport.Skipped
	passed  = testreport.Passed
	failed  = testreport.Failed

	// quickRun is the time under which a failing run is repeated twice instead of once.
	quickRun = 20 * time.Second
)

// findings are the names of a command's tests that the change has made worse.
type findings struct {
	failing, removed, skipped []string
	// rewritten tests pass on the result, but not with the starting tree's test files.
	rewritten []string
	// flaky tests looked worse, and behaved differently on another run.
	flaky []string
	// passing counts the tests that pass in the better of the result's runs.
	passing int
	// doubtful means that the command passes only with changes to files of that role.
	doubtful bool
	// needsNewTests means that the command is about tests that the result adds, and so says nothing of the old ones.
	needsNewTests bool
}

// compareAll runs the suite, and compares each command that counts as evidence with the starting tree. It returns the
// findings that a coder has declared, and leaves the rest in the commands.
func (j *judge) compareAll() (declared []*harnessv1.TestChange) {
	if j.suite != nil {
		j.background.Go(j.runAhead)
		j.suite.after = j.on(j.result, j.suite, nil)
		for _, c := range j.checks {
			c.covered = c.isEvidence && j.suiteCovers(c)
		}
	}
	for _, c := range j.evidenceCommands() {
		if c == j.suite || len(c.trace.Runners) > 0 || !c.after.Tests[testreport.WholeCommand].Group {
			j.compare(c)
		}
		if len(c.failing) == 0 {
			j.compareOldTests(c)
		}
		declared = append(declared, j.takeDeclared(c)...)
	}
	return declared
}

// runAhead starts the run that will be needed next, in parallel with the suite's run on the result.
func (j *judge) runAhead() {
	if tree, only, needed := j.oldTestsTree(j.suite, keepNone); needed {
		j.runSuiteOn(tree, only)
	} else if tree, only, needed := j.newTestsTree(j.suite); needed {
		j.runSuiteOn(tree, only)
	}
}

func (j *judge) runSuiteOn(tree string, only []string) {
	if tree != j.base && tree != j.result {
		j.runOn(tree, []*command{j.suite}, testreport.Options{Only: only})
	}
}

func (j *judge) suiteCovers(c *command) bool {
	for name := range c.after.Tests {
		if c.after.Tests[name].Group || j.suite.after.Tests[name].Outcome != c.after.Tests[name].Outcome {
			return false
		}
	}
	return len(c.after.Tests) > 0 && len(c.trace.Runners) == 1 && !c.trace.RunsScripts() && !j.split.Has(testfiles.Settings)
}

// compare finds the tests that are worse on the result than on the starting tree. It runs both trees again before it
// believes that, and what does not repeat is flaky.
func (j *judge) compare(c *command) {
	before, after := j.before(c), c.after
	suspects := slices.DeleteFunc(namesIn(before, after), func(name string) bool { return !regressed(before, after, name) })
	if j.testsChanged() { // The old cases are then run on the result's code under their old names.
		suspects = withoutRenumbered(suspects, before, after)
	}
	markFlaky := func(cleared func(name string) bool) {
		suspects = slices.DeleteFunc(suspects, func(name string) bool {
			if cleared(name) {
				c.flaky = append(c.flaky, name)
			}
			return cleared(name)
		})
	}
	// A test that is gone from a changed test file is not going to come back.
	mayBeFlaky := func(name string) bool { return after.Tests[name].Outcome == failed || !j.testsChanged() }
	latest := after
	for attempt := 0; slices.ContainsFunc(suspects, mayBeFlaky) && (attempt == 0 || attempt == 1 && after.Duration < quickRun); attempt++ {
		latest = j.again(j.result, c, nil)
		markFlaky(func(name string) bool { return passesOnRetry(latest, after, name) })
	}
	if slices.ContainsFunc(suspects, func(name string) bool { return before.Tests[name].Outcome != absent && j.declaration(c, name) == nil }) {
		again := j.again(j.base, c, nil)
		// A run that broke off proves nothing about the tests that it did not reach.
		markFlaky(func(name string) bool {
			return !regressed(again, after, name) && (again.Tests[name].Outcome != absent || !failedEarly(again, before))
		})
	}
	slices.Sort(c.flaky)
	c.passing = max(len(after.Passing()), len(latest.Passing()))

	for _, name := range suspects {
		switch after.Tests[name].Outcome {
		case failed:
			c.failing = append(c.failing, name)
		case skipped:
			c.skipped = append(c.skipped, name)
		default:
			c.removed = append(c.removed, name)
		}
	}
	if len(c.failing) > 0 && (len(c.trace.Runners) == 0 || c.stoppedEarly(after) != "" || slices.ContainsFunc(c.failing, func(name string) bool { return after.Tests[name].Group })) {
		c.removed = nil // The run may not have reached them.
	}
	lost := min(before.Unnamed, ran(before)-max(ran(after), ran(latest)))
	if lost > 0 && len(suspects) == 0 && len(latest.Failing()) == 0 {
		c.removed = []string{fmt.Sprintf("(%d of %d tests, by the suite's totals)", lost, before.Unnamed)}
	}
}

// withoutRenumbered drops the missing cases of a function that has no fewer than before. A case's name may hold its
// position, which changes when another is put in front of it.
func withoutRenumbered(names []string, before, after *testreport.Run) []string {
	gained := map[string]int{}
	for run, sign := range map[*testreport.Run]int{before: -1, after: 1} {
		for name, test := range run.Tests {
			if function, _, isCase := strings.Cut(name, "["); isCase && test.Outcome >= passed {
				gained[function] += sign
			}
		}
	}
	return slices.DeleteFunc(names, func(name string) bool {
		function, _, isCase := strings.Cut(name, "[")
		return isCase && after.Tests[name].Outcome == absent && gained[function] >= 0
	})
}

// stoppedEarly says why a run of the command may have left tests out, or "" if it ran to its end.
func (c *command) stoppedEarly(run *testreport.Run) string {
	switch {
	case run.ExitCode == 0:
		return ""
	case run.StoppedEarly != "":
		return run.StoppedEarly
	case run.Tests[testreport.WholeCommand].Outcome == failed:
		return "it fails without naming a test"
	case c.trace.StopsAtFailure():
		return "a failure skips the steps after it"
	}
	return ""
}

func namesIn(runs ...*testreport.Run) []string {
	var names []string
	for _, run := range runs {
		names = slices.AppendSeq(names, maps.Keys(run.Tests))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func regressed(before, after *testreport.Run, name string) bool {
	was, is := before.Tests[name], after.Tests[name]
	switch {
	case is.Outcome == failed:
		return was.Outcome != failed
	case name == testreport.WholeCommand && was.Outcome == passed && len(after.Tests) == 0:
		return true // It had tests, though it did not name them, and now it finds none.
	case was.Script && is.Outcome == absent && len(after.Tests) >= len(before.Tests):
		return false // The file may now name its tests.
	}
	return is.Outcome != passed && !was.Group && was.Outcome >= passed
}

// ran counts the tests that a run names plus those that it only reports as totals, since one command may start several
// runners.
func ran(run *testreport.Run) int {
	return run.Unnamed + len(run.Names(func(test testreport.Result) bool { return test.Outcome >= passed && !test.Group }))
}

// passesOnRetry reports whether a test that went wrong in another run of the same files is fine in this one.
func passesOnRetry(run, other *testreport.Run, name string) bool {
	outcome := run.Tests[name].Outcome
	return outcome == passed || outcome == absent && other.Tests[name].Group && !failedEarly(run, other)
}

// failedEarly reports whether something failed in a run that did not in another, and may have cut it short.
func failedEarly(run, other *testreport.Run) bool {
	return slices.ContainsFunc(run.Failing(), func(name string) bool { return other.Tests[name].Outcome != failed })
}
