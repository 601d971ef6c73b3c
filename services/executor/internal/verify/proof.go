package verify

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/shorten"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/testreport"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/verify/testfiles"
)

// prove gives the verdict on a result that breaks no rule.
func (j *judge) prove(changed bool, declared []*harnessv1.TestChange) *harnessv1.Proof {
	proof := &harnessv1.Proof{Verdict: harnessv1.Verdict_VERDICT_NOT_VERIFIED, ChangedTests: declared[:min(len(declared), maxNamed)]}
	for _, path := range abridge(j.untouched()) {
		proof.Untouched = append(proof.Untouched, snapshot.QuotePath(path))
	}
	if len(declared) > 0 {
		var names []string
		for _, change := range declared {
			names = append(names, change.Test)
		}
		proof.Verdict = harnessv1.Verdict_VERDICT_TESTS_CHANGED
		proof.Summary = fmt.Sprintf("Tests changed: %s %s as the starting tree had %s, so the result is not verified.",
			someTests(names), plural(len(names), "no longer holds", "no longer hold"), plural(len(names), "it", "them"))
		return proof
	}
	evidence, missing := "", j.whyUnprovable(changed)
	if missing == "" {
		evidence, missing = j.evidence()
	}
	if missing != "" {
		proof.Summary = "Not verified: " + missing + "."
		return proof
	}
	proof.Verdict, proof.Summary = harnessv1.Verdict_VERDICT_VERIFIED, "Verified: "+evidence+"."
	return proof
}

// untouched returns the changed files that no check opened.
func (j *judge) untouched() []string {
	return j.split.Paths(func(file testfiles.File) bool { return watchable(file) && !j.opened[file.Path] })
}

// whyUnprovable returns what rules out a proof whatever the evidence.
func (j *judge) whyUnprovable(changed bool) string {
	switch {
	case !changed:
		return "nothing was changed"
	case len(j.evidenceCommands()) == 0:
		return "the task had no check of yours and no test suite. Give a check with --accept"
	case j.suite == nil:
		return ""
	}
	if why := j.suite.stoppedEarly(j.suite.after); why != "" && len(j.suite.stillFailing()) > 0 {
		return fmt.Sprintf("`%s` did not run to its end, with or without the change: %s. Make it pass, or choose another with --suite",
			j.suite.text, cmp.Or(j.obstacleBefore(j.suite), why))
	}
	for _, name := range j.suite.stillFailing() {
		if namedIn(j.req.Whole.Goal, name) {
			return shortName(name) + ", which the goal names, still fails"
		}
	}
	// A function with several cases may pass some and skip others.
	passing := map[string]bool{}
	for _, name := range j.suite.after.Passing() {
		passing[shortName(name)] = true
	}
	for _, name := range j.suite.after.Names(func(test testreport.Result) bool { return test.Outcome == skipped }) {
		if !passing[shortName(name)] && namedIn(j.req.Whole.Goal, name) {
			return shortName(name) + ", which the goal names, is skipped"
		}
	}
	return ""
}

// namedIn reports whether a goal names a test. A name that is one ordinary word would match by chance.
func namedIn(goal, test string) bool {
	name := shortName(test)
	if _, title, nested := strings.Cut(test, " > "); nested {
		name = title
	}
	distinct := strings.ContainsAny(name, "_ ") || len(name) > len("Test") && strings.ToLower(name) != name
	return distinct && strings.Contains(goal, name) && regexp.MustCompile(`(^|\W)`+regexp.QuoteMeta(name)+`($|\W)`).MatchString(goal)
}

// evidence describes what shows that the change works, or else what is missing. It makes no run that the verdict does
// not depend on.
func (j *judge) evidence() (found, missing string) {
	if !slices.ContainsFunc(j.split.Files, func(file testfiles.File) bool { return file.Role != testfiles.Documentation }) {
		return "only documentation changed; " + j.tally(nil), ""
	}
	commands := j.evidenceCommands()
	doubtful := slices.ContainsFunc(commands, func(c *command) bool { return c.doubtful })
	missing = j.whyPassingIsNotEnough(doubtful)
	for _, c := range commands {
		// More runs of the checks are made only when the verdict depends on them.
		if _, known := j.remembered(c); !known && missing == "" {
			continue
		}
		fixed := j.fixed(c)
		if len(fixed) == 0 && (c == commands[0] || missing != "") {
			fixed = j.shownByNewTests(c)
		}
		named := !slices.Contains(fixed, testreport.WholeCommand)
		// A test that never opened a changed file can only have changed its outcome by chance.
		unrelated := named && len(j.exercised) == 0 && slices.ContainsFunc(j.split.Files, watchable)
		if len(fixed) == 0 || unrelated || doubtful && (!named || c.doubtful) {
			continue
		}
		subject := c.label(testreport.WholeCommand)
		if named {
			subject = someTests(fixed)
		}
		verbs := plural(len(fixed), "fails without the change and passes with it", "fail without the change and pass with it")
		return strings.TrimSuffix(subject+" "+verbs+"; "+j.tally(fixed), "; "), ""
	}
	if missing != "" {
		return "", missing
	}
	read := "the changed " + plural(len(j.exercised), "file", "files")
	if len(j.untouched()) > 0 {
		read = fmt.Sprintf("%d of the changed files", len(j.exercised))
	}
	return "the checks read " + read + "; " + cmp.Or(j.tally(nil), "they pass"), ""
}

// fixed returns what fails on the starting tree and passes on the result.
func (j *judge) fixed(c *command) []string {
	before := j.before(c)
	switch {
	case c.needsNewTests && !c.trace.OnlyInspects:
		return nil
	case j.testsChanged():
		return improved(c, before, nil)
	}
	return improved(c, before, before)
}

// shownByNewTests returns what fails when the result's tests meet the starting tree's code, and passes on the result.
func (j *judge) shownByNewTests(c *command) []string {
	tree, only, needed := j.newTestsTree(c)
	if !needed {
		return nil
	}
	return improved(c, j.on(tree, c, only), j.before(c))
}

// newTestsTree returns the starting tree with the result's tests, and the test files to run there if not all.
func (j *judge) newTestsTree(c *command) (tree string, only []string, needed bool) {
	if !j.testsChanged() {
		return "", nil, false
	}
	if c == j.suite && j.split.OnlyCases() {
		only = j.split.Paths(func(file testfiles.File) bool { return file.Role == testfiles.Case && file.New != nil })
	}
	tree, err := j.split.WithNewTests(j.ctx)
	j.fail(err)
	hasCode := slices.ContainsFunc(j.split.Files, isCode)
	return tree, only, hasCode && tree != j.result && tree != j.base
}

// improved returns the tests that fail in a run and pass on the result. If the run could not even load some tests, it
// returns the passing tests that are absent from both that run and known. With a nil known, it returns none of those.
func improved(c *command, run, known *testreport.Run) []string {
	mended := func(name string) bool {
		return c.after.Tests[name].Outcome != failed && !slices.Contains(c.flaky, name)
	}
	unloadable := slices.ContainsFunc(run.Failing(), func(name string) bool { return run.Tests[name].Group && mended(name) })
	names := slices.DeleteFunc(c.after.Passing(), func(name string) bool { return run.Tests[name].Outcome != failed || !mended(name) })
	if len(names) > 0 || !unloadable {
		return names
	}
	if known != nil {
		names = slices.DeleteFunc(c.after.Passing(), func(name string) bool {
			return run.Tests[name].Outcome != absent || known.Tests[name].Outcome != absent
		})
	}
	if len(names) == 0 && known != nil && c.after.ExitCode == 0 && len(c.after.Passing()) > 0 {
		return []string{testreport.WholeCommand}
	}
	return names
}

func isCode(file testfiles.File) bool {
	return file.Role == testfiles.Source || file.Role == testfiles.Other
}

// whyPassingIsNotEnough returns "" if everything passes and the checks read the changed source.
func (j *judge) whyPassingIsNotEnough(doubtful bool) string {
	const remedy = ". A test that fails without the change would verify it"
	var failing []string
	tested := false
	for _, c := range j.evidenceCommands() {
		failing = append(failing, c.stillFailing()...)
		tested = tested || len(c.after.Passing()) > 0
	}
	unread, err := j.split.UnexplainedRemovals(j.ctx)
	j.fail(err)
	unread = append(unread, j.split.Paths(func(file testfiles.File) bool {
		return file.Role == testfiles.Source && watchable(file) && !j.exercised[file.Path]
	})...)
	code := j.split.Paths(isCode)
	if len(code) == 0 {
		code = j.split.Paths(testfiles.File.ChangesTests)
	}
	if !slices.ContainsFunc(code, func(path string) bool { return j.exercised[path] }) {
		unread = code
	}
	switch {
	case doubtful:
		scripts := j.split.Paths(testfiles.File.IsDoubtful)
		return "the checks pass only with the change to " + some(scripts) + ", which may be part of a check" + remedy
	case len(failing) > 0:
		text := fmt.Sprintf("%s %s with and without the change, and no test shows that the change works", someTests(failing), plural(len(failing), "fails", "fail"))
		if j.suite != nil && j.obstacleBefore(j.suite) != "" {
			return text + ". The suite fails because " + j.obstacleBefore(j.suite)
		}
		return text + remedy
	case !tested:
		return "`" + j.evidenceCommands()[0].text + "` ran no test" + remedy
	case len(unread) > 0:
		return "no check ran or built " + some(unread) + remedy
	}
	return ""
}

// tally counts the suite's tests, less those that the evidence names.
func (j *judge) tally(named []string) string {
	if j.suite == nil || j.suite.after.Tests[testreport.WholeCommand].Outcome == passed {
		if len(named) > 0 {
			return ""
		}
		return j.evidenceCommands()[0].label(testreport.WholeCommand) + " passes"
	}
	before := j.before(j.suite)
	same, added := 0, 0
	for _, name := range j.suite.after.Passing() {
		_, isNamed := slices.BinarySearch(named, name)
		switch {
		case isNamed:
		case before.Tests[name].Outcome == passed:
			same++
		default:
			added++
		}
	}
	other := ""
	if len(named) > 0 {
		other = "other "
	}
	var parts []string
	add := func(n int, one, many string) {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", plural(n, one, many)))
		}
	}
	add(same, other+"test passes as before", other+"tests pass as before")
	add(added, "new test passes", "new tests pass")
	add(len(j.suite.stillFailing()), "still fails", "still fail")
	add(len(j.suite.flaky), "is flaky", "are flaky")
	if len(parts) == 0 && len(named) == 0 {
		return "the checks pass"
	}
	return strings.Join(parts, ", ")
}

func plural(n int, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

func someTests(names []string) string { return firstOf(names, shortName) }

func some(paths []string) string { return firstOf(paths, snapshot.QuotePath) }

func firstOf(items []string, show func(string) string) string {
	return shorten.Join(append([]string{show(items[0])}, items[1:]...), 1)
}
