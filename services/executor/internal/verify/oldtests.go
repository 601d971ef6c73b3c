package verify

import (
	"path"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/testreport"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/verify/testfiles"
)

func (j *judge) testsChanged() bool {
	return slices.ContainsFunc(j.split.Files, testfiles.File.ChangesTests)
}

// A keepFunc picks changed test files that stay as the result has them when the rest are put back.
type keepFunc = func(testfiles.File) bool

func keepNone(testfiles.File) bool { return false }

// oldTestsTree returns the result with the starting tree's tests, and the test files to run there if not all.
// needed is false if the command cannot do differently there than on the result.
func (j *judge) oldTestsTree(c *command, keep keepFunc) (tree string, only []string, needed bool) {
	if !j.testsChanged() {
		return "", nil, false
	}
	if c == j.suite && c.trace.Isolated() && j.split.OnlyCases() {
		only = j.split.Paths(func(file testfiles.File) bool {
			return file.Role == testfiles.Case && (file.Old != nil || j.joinsOldGoTests(file.Path))
		})
		if len(only) == 0 {
			return "", nil, false
		}
	}
	tree, err := j.split.WithOldTests(j.ctx, keep)
	j.fail(err)
	return tree, only, tree != j.result
}

// joinsOldGoTests reports whether a new file is compiled into one program with tests of the starting tree.
func (j *judge) joinsOldGoTests(name string) bool {
	if !strings.HasSuffix(name, "_test.go") {
		return false
	}
	folder, _ := path.Split(name)
	entries, _ := snapshot.ReadDir(j.ctx, j.store, j.base, strings.TrimSuffix(folder, "/")) // A new folder has none.
	return slices.ContainsFunc(entries, func(entry *snapshot.Entry) bool { return strings.HasSuffix(string(entry.Name), "_test.go") })
}

// compareOldTests finds the tests that hold on the result only because its tests, settings or scripts changed.
func (j *judge) compareOldTests(c *command) {
	keep := keepNone
	c.rewritten = j.brokenOldTests(c, keep)
	if slices.Equal(c.rewritten, []string{testreport.WholeCommand}) && j.before(c).ExitCode != 0 {
		// A command that never passed may be waiting for tests that the task is to write.
		keep = j.askedFor(c)
		c.rewritten = j.brokenOldTests(c, keep)
		c.needsNewTests = len(c.rewritten) == 0
	}
	if len(c.rewritten) > 0 && slices.ContainsFunc(j.split.Files, testfiles.File.IsDoubtful) {
		c.rewritten = j.brokenOldTests(c, func(file testfiles.File) bool { return keep(file) || file.IsDoubtful() })
		c.doubtful = len(c.rewritten) == 0
	}
	c.rewritten = j.withoutFlaky(c, keep)
}

func (j *judge) brokenOldTests(c *command, keep keepFunc) (broken []string) {
	tree, only, needed := j.oldTestsTree(c, keep)
	if !needed {
		return nil
	}
	old := j.on(tree, c, only)
	if old.ExitCode == 0 && old.Tests[testreport.WholeCommand].Group && c.after.Tests[testreport.WholeCommand].Group {
		return nil // It names no tests on either tree, and passes.
	}
	before := j.before(c)
	// Tests are missing from a run that was told to skip them, or that could not load them.
	partial := len(only) > 0 || failedEarly(old, c.after)
	for _, name := range namesIn(old, c.after) {
		was, is, result := before.Tests[name], old.Tests[name], c.after.Tests[name]
		if result.Outcome == failed || slices.Contains(c.flaky, name) || slices.Contains(c.removed, name) || slices.Contains(c.skipped, name) {
			continue // The comparison with the starting tree has dealt with it.
		}
		fails := is.Outcome == failed && was.Outcome != skipped
		stopsRunning := was.Outcome >= passed && !was.Group && result.Outcome == passed && (is.Outcome == skipped || is.Outcome == absent && !partial)
		// Only this run shows the loss of a test that a failure kept the starting tree from reaching.
		lost := is.Outcome == passed && !is.Group && result.Outcome != passed && was.Outcome == absent && len(before.Failing()) > 0
		if fails || stopsRunning || lost {
			broken = append(broken, name)
		}
	}
	return broken
}

// withoutFlaky runs the old tests once more, unless all that broke are declared, and returns those that break again.
func (j *judge) withoutFlaky(c *command, keep keepFunc) []string {
	if !slices.ContainsFunc(c.rewritten, func(name string) bool { return j.declaration(c, name) == nil }) {
		return c.rewritten
	}
	tree, only, _ := j.oldTestsTree(c, keep)
	first, second := j.on(tree, c, only), j.again(tree, c, only)
	return slices.DeleteFunc(c.rewritten, func(name string) bool {
		flaky := first.Tests[name].Outcome != passed && passesOnRetry(second, first, name)
		if flaky {
			c.flaky = append(c.flaky, name)
		}
		return flaky
	})
}

// askedFor picks the changed test files that a command demands: a new file that it names, a file of cases that it
// looks into or has a runner pick from, or the entry point that the starting tree lacks.
func (j *judge) askedFor(c *command) keepFunc {
	byRunner := len(c.trace.Runners) > 0 && !c.trace.RunsScripts() && !c.trace.StopsAtFailure() && ran(c.after) > 0
	return func(file testfiles.File) bool {
		named := slices.ContainsFunc(c.trace.Words, func(word string) bool { return path.Clean(word) == file.Path })
		switch {
		case c.trace.LacksEntryPoint:
			return file.Old == nil || file.Role < testfiles.Case
		case file.Role == testfiles.Case:
			return byRunner || c.trace.OnlyInspects || named && file.Old == nil
		}
		return file.Old == nil && (named || byRunner && file.Role == testfiles.Support)
	}
}

// takeDeclared removes from a command's findings those that a coder has declared, and returns them.
func (j *judge) takeDeclared(c *command) (declared []*harnessv1.TestChange) {
	for _, list := range []*[]string{&c.removed, &c.skipped, &c.rewritten} {
		*list = slices.DeleteFunc(*list, func(name string) bool {
			declaration := j.declaration(c, name)
			if declaration != nil {
				declared = append(declared, &harnessv1.TestChange{Test: c.label(name), Reason: declaration.Reason})
			}
			return declaration != nil
		})
	}
	return declared
}

// declaration returns the newest one that names the test, or a changed file that holds it or that it depends on.
func (j *judge) declaration(c *command, name string) *harnessv1.TestChange {
	for _, declared := range slices.Backward(j.req.GetWhole().GetDeclared()) {
		said := strings.Trim(declared.Test, "`")
		if said == name || said == c.text && name == testreport.WholeCommand || shortName(said) == shortName(name) || j.fileHolds(path.Clean(said), name) {
			return declared
		}
	}
	return nil
}

func (j *judge) fileHolds(name, test string) bool {
	i, found := slices.BinarySearchFunc(j.split.Files, name, func(file testfiles.File, name string) int { return strings.Compare(file.Path, name) })
	if !found {
		return false
	}
	if j.split.Files[i].Role != testfiles.Case {
		return true
	}
	// Runners build names from a file's path, from its text, or from neither.
	text, _ := snapshot.ReadFile(j.ctx, j.store, j.base, name, snapshot.MaxTextSize) // A new file holds no old test.
	function := shortName(test)
	return !identifier().MatchString(function) || !strings.HasPrefix(strings.ToLower(function), "test") || strings.Contains(string(text), function)
}

var (
	identifier = lazyregexp.New(`^\w+$`)
	// testFunction finds the function in a name such as "pkg/sub.TestA/case", "tests.test_a.test_b[1.5]" or "a.py::test_b".
	// A sentence that starts with a call, such as "parse() keeps spaces", has none.
	testFunction = lazyregexp.New(`^\S*?\.((?:Test|Example|Fuzz)\w*)(?:/.*)?$|^(?:[^\s\[(]*(?:\.|::))?(\w+)(?:\([^()]*\))?(?:\[.*\])?$`)
)

// shortName is the name by which people know a test.
func shortName(name string) string {
	if match := testFunction().FindStringSubmatch(name); match != nil && !fileName().MatchString(name) {
		return match[1] + match[2]
	}
	return name
}

var fileName = lazyregexp.New(`\.(go|py|rs|rb|java|sh|[cm]?[jt]sx?)$`)
