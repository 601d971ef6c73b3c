package pipeline

import (
	"fmt"
	"slices"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// ruleOut marks the candidates that the tests alone decide against. A candidate is out when it fails a shared test, one
// that a candidate other than its author passes, and a rival passes that test and all that the candidate passes.
//
// So a test that only its author passes rules nobody out, and neither do two sets of tests that contradict each other:
// only the judge can tell which is right. Each candidate that is out has a better rival, so one is always left.
func ruleOut(comparison *harnessv1.AttemptsCompare) {
	for _, candidate := range comparison.GetCandidates() {
		shared, _ := failures(comparison, candidate.GetNumber())
		for _, rival := range comparison.GetCandidates() {
			i := slices.IndexFunc(shared, func(t test) bool { return t.passesOn(comparison, rival.GetNumber()) })
			if i >= 0 && noWorse(comparison, rival.GetNumber(), candidate.GetNumber()) {
				candidate.RuledOut = fmt.Sprintf("It fails %s of attempt %d, which at least two attempts pass.", shared[i].name, shared[i].author)
				break
			}
		}
	}
}

type test struct {
	author int32
	name   string
}

// crossTest returns nil for an author's own code, and for an author that changed no test.
func crossTest(comparison *harnessv1.AttemptsCompare, author, code int32) *harnessv1.CrossTest {
	for _, cross := range comparison.GetCrossTests() {
		if cross.GetTestsOf() == author && cross.GetCodeOf() == code {
			return cross
		}
	}
	return nil
}

// complete reports whether every test that a run does not list has passed.
func complete(cross *harnessv1.CrossTest) bool {
	return !cross.GetNotLoaded() && int(cross.GetFailed()) == len(cross.GetFailing())
}

func (t test) passesOn(comparison *harnessv1.AttemptsCompare, code int32) bool {
	cross := crossTest(comparison, t.author, code)
	return complete(cross) && !slices.Contains(cross.GetFailing(), t.name)
}

// failures returns the shared tests that a candidate fails, and counts all that it fails.
func failures(comparison *harnessv1.AttemptsCompare, code int32) (shared []test, all int32) {
	for _, cross := range comparison.GetCrossTests() {
		if cross.GetCodeOf() != code {
			continue
		}
		all += cross.GetFailed()
		for _, name := range cross.GetFailing() {
			t := test{cross.GetTestsOf(), name}
			if slices.ContainsFunc(comparison.GetCandidates(), func(c *harnessv1.Candidate) bool {
				return c.GetNumber() != t.author && t.passesOn(comparison, c.GetNumber())
			}) {
				shared = append(shared, t)
			}
		}
	}
	return shared, all
}

// noWorse reports whether rival passes every test that code is known to pass.
func noWorse(comparison *harnessv1.AttemptsCompare, rival, code int32) bool {
	for _, author := range comparison.GetCandidates() {
		theirs, ours := crossTest(comparison, author.GetNumber(), rival), crossTest(comparison, author.GetNumber(), code)
		failsMore := slices.ContainsFunc(theirs.GetFailing(), func(name string) bool { return !slices.Contains(ours.GetFailing(), name) })
		if failsMore || !complete(theirs) && complete(ours) {
			return false
		}
	}
	return true
}
