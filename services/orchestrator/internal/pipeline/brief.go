package pipeline

import (
	"fmt"
	"strings"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

const (
	// A brief quotes the closing words of earlier agents, never their conversations, and only this much of each.
	quotedBytes = 6000
	listedItems = 100

	resolveAdvice = "Resolve each so that both sides' intent is kept, and leave no conflict marker. " +
		"Where a file has no markers, one side deleted or renamed it, or it is binary."
)

// brief is the first message of a new session.
func (p *Pipeline) brief(n *node) string {
	if n == p.race.judge {
		return p.judgesBrief()
	}
	text := "# Task\n\n" + p.Spec.GetGoal() + p.sinceFirstResult(n) + section("The user has added", p.said...)
	if spec := n.handoff.GetSpec(); spec != "" {
		text += section("Your part", spec)
	}
	if p.interactive() && n.writes() {
		text += section("This is a conversation", "A person reads each reply and answers it. Ask when something is unclear, "+
			"and answer a question without changing files. The checks wait until the person ends the conversation.")
	}
	text += section("Work before yours", earlierWork(n)...) + p.abandonedCalls()
	if n.agent.GetReviews() {
		text += p.forReview(n)
	} else {
		text += p.baselineNote()
	}
	required := p.requirementsOf(n)
	if !n.writes() {
		required.Commands, required.Suite = union(p.checks(), required.Commands), p.plan().GetSuite()
	}
	if required.Suite != "" {
		required.Commands = append(required.Commands, required.Suite+"   # no test that passes now may fail, go or be skipped")
	}
	return text +
		section("Files expected to change", bullets(n.handoff.GetTargets())...) +
		section("Files that the result must contain", bullets(n.handoff.GetArtifacts())...) +
		section("Files that must not change", bullets(p.plan().GetProtect())...) +
		section("Context that the `context` tool can fetch", bullets(n.handoff.GetContextRefs())...) +
		section("Checks that the harness runs on a fresh copy of the result", bullets(required.Commands)...)
}

// sinceFirstResult tells a session that starts in a follow-up what has been delivered and asked for.
func (p *Pipeline) sinceFirstResult(n *node) string {
	if !p.inFollowUp() {
		return ""
	}
	var asked []string
	for _, r := range p.inForce() {
		// The coder has the present request in its spec.
		if r.GetKind() == kindContinue && (r != p.revision || n != n.batch.nodes[0] || n.parent != p.root) {
			asked = append(asked, r.request.GetText())
		}
	}
	return section("Work on this task that is delivered already, and is in the files", machine.Clip(p.result.GetSummary(), quotedBytes)) +
		section("What the user has asked for since, oldest first", bullets(asked)...)
}

// followUpBrief is the spec of a follow-up's coder. evidence is what a verification found wrong, if one has run.
func (p *Pipeline) followUpBrief(evidence string) string {
	r, start := p.revision, p.revision.GetStart()
	text := "Bring the task's branch up to date with " + start.GetBaseRef() + ", which has been merged into your files."
	switch {
	case r.hasNewRequest():
		text = r.request.GetText() + "\n\nThe user asks for this after seeing the delivered result. Your files are the task's branch as it is now."
	case r.unpushed != nil:
		text = "Someone changed the task's branch while you worked. Your files now have their changes and yours."
	}
	text += " Your closing words describe this change alone."
	if conflicts := start.GetConflicts(); len(conflicts) > 0 {
		text += section("Merge conflicts", append([]string{resolveAdvice + " The first side of each is the task's branch.", ""}, bullets(conflicts)...)...)
	}
	if evidence != "" {
		text += "\n\n" + evidence
	}
	return text + section("Commits that people have added to the branch. Keep their changes. If one changes or removes an old test, "+
		"name that test with `declare_test_changes`", bullets(start.GetAddedCommits())...) +
		section("New checks. The earlier ones still hold", bullets(r.GetAcceptance())...)
}

// abandonedCalls lists what abandoned sessions did outside their workspaces. An agent that knows need not make
// a call that would wait for approval.
func (p *Pipeline) abandonedCalls() string {
	var calls []string
	for _, s := range p.abandonedSessions() {
		calls = append(calls, s.end.GetExternalCalls()...)
	}
	return section("Calls that an abandoned attempt made outside its workspace. They were not undone: do not repeat them", bullets(calls)...)
}

// forReview gives a reviewer the change and what the checks made of it, so that its first reply can be its verdict.
func (p *Pipeline) forReview(n *node) string {
	judged := p.passedFor(n)
	v, proof := judged.verification, judged.verification.GetProof()
	if v == nil {
		return ""
	}
	var results, declared []string
	for _, check := range v.GetChecks() {
		results = append(results, "`"+check.GetCommand()+"` passes")
	}
	if suite := v.GetSuite(); suite != nil {
		results = append(results, fmt.Sprintf("`%s`: %d passing, and none is worse than before", suite.GetCommand(), suite.GetPassing()))
	}
	if proof != nil {
		results = append(results, proof.GetSummary())
	}
	for _, change := range proof.GetChangedTests() {
		declared = append(declared, change.GetTest()+": "+change.GetReason())
	}
	text := section("Old tests that the coder changed on purpose. Rule on each in your comments, and reject unless the goal calls for it", bullets(declared)...) +
		section("What the harness found", bullets(results)...) +
		section("Tests that failed before the change too", bullets(v.GetSuite().GetAlreadyFailing())...) +
		section("Changed files that no check read", bullets(proof.GetUntouched())...) +
		section("Files changed", changedFiles(v)...)
	if judged.patch != "" {
		text += section("The change", judged.patch)
	}
	return text
}

func earlierWork(n *node) []string {
	earlier := n.behind()
	if purpose := n.batch.plan.GetPurpose(); purpose == forRepair || purpose == forConflict {
		earlier = n.parent.behind()
	}
	var parts []string
	for _, done := range earlier {
		if !is[accepted](done) || done.handoff.GetSpec()+done.summary == "" {
			continue
		}
		part := fmt.Sprintf("## %s (%s)", done.id, done.agent.GetName())
		if spec := done.handoff.GetSpec(); spec != "" {
			part += "\nAsked: " + machine.Clip(spec, quotedBytes)
		}
		for _, said := range done.account {
			part += "\nSaid: " + machine.Clip(said, quotedBytes)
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

func conflictBrief(conflicts []string, incoming *node, merged []*node) string {
	var others []string
	for _, n := range merged {
		if n != incoming {
			others = union(others, []string{n.id})
		}
	}
	return fmt.Sprintf("Merging the result of %s with that of %s gave conflicts. %s\n\n%s",
		incoming.id, strings.Join(others, ", "), resolveAdvice, strings.Join(bullets(conflicts), "\n"))
}

func replanBrief(b *batch) string {
	var lines []string
	for _, n := range b.nodes {
		outcome := "not started, because one that it waits for failed"
		switch state := n.state.(type) {
		case accepted:
			outcome = "done; its changes are in your files"
		case failed:
			outcome = "failed, and its changes were rolled back. " + machine.Clip(state.failure.GetMessage(), quotedBytes) +
				machine.Clip(machine.FailedChecks(state.checks), quotedBytes)
		}
		lines = append(lines, fmt.Sprintf("- %s (%s): %s", n.handoff.GetId(), n.agent.GetName(), outcome))
	}
	return "Not all of your handoffs succeeded. Hand off what is still needed, changed to deal with the cause, or decline the work.\n\n" + strings.Join(lines, "\n")
}
