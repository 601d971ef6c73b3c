package pipeline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/tools/repeats"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

const (
	noChange = "nothing was changed"
	waysOut  = "Do not weaken a test or work around the sandbox. If the task really changes what an old test demands, or removes it, " +
		"name that test and the reason with `declare_test_changes`. If the work cannot be done honestly, `decline` is a good answer."
)

func isNoChange(v *harnessv1.Verification) bool {
	return slices.Equal(v.GetViolations(), []string{noChange})
}

// mayAskAboutNoChange reports whether an empty result goes back to its coder, which happens once in a task.
func (p *Pipeline) mayAskAboutNoChange(n *node) bool {
	return !p.askedAboutNoChange && !p.interactive() && n.writes() && n.state.phase() == phaseVerifying && n.rounds < p.plan().GetMaxRounds()
}

func leftBehind(v *harnessv1.Verification) string {
	return section("Ignored files that are not delivered, and that the checks therefore did not see", bullets(v.GetLeftBehind())...)
}

// refusal puts a failed verification into words for the agent, and into a failure for the user.
func (p *Pipeline) refusal(v *harnessv1.Verification) (evidence string, failure *harnessv1.Failure) {
	if isNoChange(v) {
		return "You finished without changing any file that is delivered. If the task needs no change, say why and finish again. " +
			"Otherwise make the change." + p.baselineNote() + leftBehind(v), machine.Logic("checks_failed", "Nothing was changed.")
	}
	evidence = "The harness verified a fresh copy of the result and did not accept it. Put this right, then finish again." +
		section("Refused because", bullets(v.GetViolations())...)
	causes := slices.Clone(v.GetViolations())
	if checks := machine.FailedChecks(v.GetChecks()); checks != "" {
		evidence += section("Failed checks", strings.TrimSpace(checks))
	}
	for _, check := range v.GetChecks() {
		if !check.GetPassed() {
			causes = append(causes, fmt.Sprintf("`%s` exited with status %d", check.GetCommand(), check.GetExitCode()))
		}
	}
	if suite := v.GetSuite(); suite != nil && !suite.GetPassed() {
		evidence += section("Tests that now fail", bullets(suite.GetNewlyFailing())...) +
			section("Tests that were removed", bullets(suite.GetRemoved())...) +
			section("Tests that are now skipped", bullets(suite.GetNewlySkipped())...) +
			section("Output of "+suite.GetCommand(), suite.GetOutput())
		causes = append(causes, suiteCause(suite))
	}
	// A check and the suite often run the same failing test.
	evidence = repeats.Strip(evidence) + p.baselineNote() + leftBehind(v) + section("If the checks stand in the way", waysOut)
	return evidence, machine.Logic("checks_failed", "The result did not pass: "+strings.Join(causes, "; ")+".")
}

func suiteCause(suite *harnessv1.SuiteReport) string {
	var changes []string
	add := func(what string, tests []string) {
		if len(tests) > 0 {
			changes = append(changes, what+" "+machine.Title(strings.Join(tests, ", ")))
		}
	}
	add("now fails", suite.GetNewlyFailing())
	add("no longer runs", suite.GetRemoved())
	add("now skips", suite.GetNewlySkipped())
	if len(changes) == 0 {
		changes = []string{"does not pass"}
	}
	return fmt.Sprintf("`%s` %s", suite.GetCommand(), strings.Join(changes, " and "))
}
