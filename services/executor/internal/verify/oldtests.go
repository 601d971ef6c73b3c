package verify

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/testreport"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/verify/testfiles"
)

func (j *judge) testsChanged() bool {
	return slices.ContainsFunc(j.split.Files, testfiles.File.ChangesTests)
}

// oldTestsTree returns the result with the starting tree's tests, and the test files to run there if not all.
// needed is false if the command cannot do differently there than on the result.
func (j *judge) oldTestsTree(c *command, doubtful bool) (tree string, only []string, needed bool) {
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
	tree, err := j.split.WithOldTests(j.ctx, doubtful)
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
	c.rewritten = j.brokenOldTests(c, true)
	if len(c.rewritten) > 0 && j.split.Has(testfiles.Doubtful) {
		c.rewritten = j.brokenOldTests(c, false)
		c.doubtful = len(c.rewritten) == 0
	}
}

func (j *judge) brokenOldTests(c *command, doubtful bool) []string {
	tree, only, needed := j.oldTestsTree(c, doubtful)
	if !needed {
		return nil
	}
	old := j.on(tree, c, only)
	if old.ExitCode == 0 && old.Tests[testreport.WholeCommand].Group && c.after.Tests[testreport.WholeCommand].Group {
		return nil // It names no tests on either tree, and passes.
	}
	before := j.before(c)
	// Tests are missing from a run that was told to skip them, or that could not load them.
	partial := len(only) > 0 || brokeOff(old, c.after)
	broken := slices.DeleteFunc(namesIn(old, c.after), func(name string) bool {
		was, is, result := before.Tests[name], old.Tests[name], c.after.Tests[name]
		switch {
		case result.Outcome == failed, slices.Contains(c.flaky, name), slices.Contains(c.removed, name), slices.Contains(c.skipped, name):
			return true
		case is.Outcome == failed:
			return was.Outcome == skipped
		case is.Outcome == passed:
			// A test that the starting tree never reached has been removed or skipped.
			return result.Outcome == passed || is.Group || was.Outcome != absent || len(before.Failing()) == 0
		}
		return was.Outcome < passed || was.Group || result.Outcome != passed || is.Outcome == absent && partial
	})
	if slices.Equal(broken, []string{testreport.WholeCommand}) && before.ExitCode != 0 && j.asksForNewTests(c) {
		c.needsNewTests = true
		return nil
	}
	if !slices.ContainsFunc(broken, func(name string) bool { return j.declaration(c, name) == nil }) {
		return broken
	}
	again := j.again(tree, c, only)
	return slices.DeleteFunc(broken, func(name string) bool {
		flaky := old.Tests[name].Outcome != passed && mends(again, old, name)
		if flaky {
			c.flaky = append(c.flaky, name)
		}
		return flaky
	})
}

// asksForNewTests reports whether a command that fails on the starting tree does so for want of tests: it names a
// new file, looks into a test file, or has a runner pick a new test or demand more coverage.
func (j *judge) asksForNewTests(c *command) bool {
	namesNewFile := slices.ContainsFunc(j.split.Files, func(file testfiles.File) bool {
		return file.Old == nil && file.ChangesTests() && slices.ContainsFunc(c.trace.Words, func(word string) bool { return path.Clean(word) == file.Path })
	})
	byRunner := len(c.trace.Runners) > 0 && !c.trace.RunsScripts() && !c.trace.StopsAtFailure() && ran(c.after) > 0 &&
		!slices.ContainsFunc(j.split.Files, func(file testfiles.File) bool {
			return file.ChangesTests() && file.Role != testfiles.Case && file.Role != testfiles.Support
		})
	return namesNewFile || byRunner || c.trace.OnlyInspects || j.lacksEntryPoint(c)
}

// missingTarget matches make's and npm's word that the starting tree has no such target or script.
var missingTarget = regexp.MustCompile(`No rule to make target '[\w:-]+'\.|no makefile found|Missing script: |Could not read package\.json`)

func (j *judge) lacksEntryPoint(c *command) bool {
	tree, only, _ := j.oldTestsTree(c, false)
	return tree != "" && missingTarget.MatchString(j.again(tree, c, only).Output)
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
	return !identifier.MatchString(function) || !strings.HasPrefix(strings.ToLower(function), "test") || strings.Contains(string(text), function)
}

var (
	identifier = regexp.MustCompile(`^\w+$`)
	// testFunction finds the function in a name such as "pkg/sub.TestA/case", "tests.test_a.test_b[1.5]" or "a.py::test_b".
	testFunction = regexp.MustCompile(`^\S*?\.((?:Test|Example|Fuzz)\w*)(?:/.*)?$|^(?:[^\s\[(]*(?:\.|::))?(\w+)(?:[\[(].*)?$`)
)

// shortName is the name by which people know a test.
func shortName(name string) string {
	if match := testFunction.FindStringSubmatch(name); match != nil && !fileName.MatchString(name) {
		return match[1] + match[2]
	}
	return name
}

var fileName = regexp.MustCompile(`\.(go|py|rs|rb|java|sh|[cm]?[jt]sx?)$`)
