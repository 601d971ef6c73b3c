package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

const (
	// A brief quotes the closing words of earlier agents, never their conversations, and only this much of each.
	quotedBytes = 6000
	listedItems = 100
)

// brief is the first message of a new session.
func (p *Pipeline) brief(n *node) string {
	text := "# Task\n\n" + p.Spec.GetGoal() + section("The user has added", p.said...)
	if spec := n.contract.GetSpec(); spec != "" {
		text += section("Your part", spec)
	}
	if p.Spec.GetInteractive() && n.writes() {
		text += section("This is a conversation", "A person reads each reply and answers it. Ask when something is unclear, "+
			"and answer a question without changing files. The checks wait until the person ends the conversation.")
	}
	text += section("Work before yours", earlierWork(n)...) + p.strandedEffects()
	if n.agent.GetReviews() {
		if proof := p.proofFor(n); proof != nil {
			text += section("Files changed", changedFiles(proof)...)
		}
	}
	demands := p.demandsOn(n)
	if !n.writes() {
		demands.Commands, demands.Suite = union(slices.Clone(p.plan().GetAcceptance()), demands.Commands), p.plan().GetSuite()
	}
	if demands.Suite != "" {
		demands.Commands = append(demands.Commands, demands.Suite+"   # no test that passes now may fail, go or be skipped")
	}
	return text +
		section("Files expected to change", bullets(n.contract.GetTargets())...) +
		section("Files that the result must contain", bullets(n.contract.GetArtifacts())...) +
		section("Files that must not change", bullets(p.plan().GetProtect())...) +
		section("Context that the `context` tool can fetch", bullets(n.contract.GetContextRefs())...) +
		section("Checks that the harness runs on a fresh copy of the result, without git-ignored files", bullets(demands.Commands)...)
}

// strandedEffects lists what abandoned sessions did outside their workspaces. An agent that knows need not make
// a call that would wait for approval.
func (p *Pipeline) strandedEffects() string {
	var calls []string
	for _, s := range p.abandonedSessions() {
		calls = append(calls, s.end.GetExternalCalls()...)
	}
	return section("Calls that an abandoned attempt made outside its workspace. They were not undone: do not repeat them", bullets(calls)...)
}

func earlierWork(n *node) []string {
	earlier := n.behind()
	if purpose := n.batch.plan.GetPurpose(); purpose == forRepair || purpose == forConflict {
		earlier = n.parent.behind()
	}
	var parts []string
	for _, done := range earlier {
		if done.phase != accepted || done.contract.GetSpec()+done.summary == "" {
			continue
		}
		part := fmt.Sprintf("## %s (%s)", done.id, done.agent.GetName())
		if spec := done.contract.GetSpec(); spec != "" {
			part += "\nAsked: " + machine.Clip(spec, quotedBytes)
		}
		if done.summary != "" {
			part += "\nSaid: " + machine.Clip(done.summary, quotedBytes)
		}
		parts = append(parts, part)
	}
	return parts
}

func changedFiles(verification *harnessv1.Verification) []string {
	files := make([]string, len(verification.GetChanges()))
	for i, change := range verification.GetChanges() {
		kind := strings.ToLower(strings.TrimPrefix(change.GetKind().String(), "CHANGE_KIND_"))
		files[i] = fmt.Sprintf("%s (%s, +%d -%d)", change.GetPath(), kind, change.GetLinesAdded(), change.GetLinesRemoved())
	}
	if len(files) == 0 {
		return bullets([]string{"none"})
	}
	return bulletsOf(files, len(files)+int(verification.GetOmittedChanges().GetFiles()))
}

func section(title string, lines ...string) string {
	if len(lines) == 0 {
		return ""
	}
	return "\n\n# " + title + "\n\n" + strings.Join(lines, "\n")
}

func bullets(items []string) []string { return bulletsOf(items, len(items)) }

// bulletsOf lists the first few items, and counts what that leaves of the total.
func bulletsOf(items []string, total int) []string {
	var lines []string
	for _, item := range items[:min(len(items), listedItems)] {
		lines = append(lines, "- "+item)
	}
	if total > len(lines) {
		lines = append(lines, fmt.Sprintf("- and %d more", total-len(lines)))
	}
	return lines
}

// refusal puts a failed verification into words for the agent, and into a failure for the user.
func refusal(v *harnessv1.Verification) (evidence string, failure *harnessv1.Failure) {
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
	if suite := v.GetSuite(); suite != nil && (!suite.GetPassed() || len(v.GetChanges()) == 0) {
		evidence += section("Tests that now fail", bullets(suite.GetNewlyFailing())...) +
			section("Tests that were removed", bullets(suite.GetRemoved())...) +
			section("Tests that are now skipped", bullets(suite.GetNewlySkipped())...) +
			section("Output of "+suite.GetCommand(), suite.GetOutput())
		if !suite.GetPassed() {
			causes = append(causes, suiteCause(suite))
		}
	}
	evidence += section("Ignored files that are not delivered, and that the checks therefore did not see", bullets(v.GetLeftBehind())...)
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
		changes = []string{"has to succeed, though it failed before the change too"}
	}
	return fmt.Sprintf("`%s` %s", suite.GetCommand(), strings.Join(changes, " and "))
}

func conflictBrief(conflicts []string, incoming *node, merged []*node) string {
	var others []string
	for _, n := range merged {
		if n != incoming {
			others = union(others, []string{n.id})
		}
	}
	return fmt.Sprintf("Merging the result of %s with that of %s gave conflicts. Resolve each so that both sides' intent is kept, "+
		"and leave no conflict marker. Where a file has no markers, one side deleted or renamed it, or it is binary.\n\n%s",
		incoming.id, strings.Join(others, ", "), strings.Join(bullets(conflicts), "\n"))
}

func replanBrief(b *batch) string {
	var lines []string
	for _, n := range b.nodes {
		outcome := map[phase]string{
			accepted: "done; its changes are in your files",
			dropped:  "not started, because one that it waits for failed",
			failed:   "failed, and its changes were rolled back. " + machine.Clip(n.failure.GetMessage(), quotedBytes),
		}[n.phase]
		if n.phase == failed && n.refused != nil {
			outcome += machine.Clip(machine.FailedChecks(n.refused.GetChecks()), quotedBytes)
		}
		lines = append(lines, fmt.Sprintf("- %s (%s): %s", n.contract.GetId(), n.agent.GetName(), outcome))
	}
	return "Not all of your handoffs succeeded. Hand off what is still needed, changed to deal with the cause, or decline the work.\n\n" + strings.Join(lines, "\n")
}

// closingWords returns what the agents that changed files said last or, if none did, what the others said.
func (p *Pipeline) closingWords() string {
	var writers, others []string
	for _, n := range p.root.withAccepted() {
		switch {
		case n.summary == "":
		case n.writes():
			writers = append(writers, n.summary)
		case !n.agent.GetReviews():
			others = append(others, n.summary)
		}
	}
	return cmp.Or(strings.Join(writers, "\n\n"), strings.Join(others, "\n\n"))
}
