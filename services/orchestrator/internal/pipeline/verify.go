package pipeline

import (
	"slices"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// passed remembers a verification, so that the same tree is not put through the same checks twice.
type passed struct {
	files        string
	requirements *harnessv1.Requirements
	verification *harnessv1.Verification
	patch        string
}

func union(list, more []string) []string {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// covers reports whether a tree that meets the requirements met also meets those wanted.
func covers(met, wanted *harnessv1.Requirements) bool {
	within := func(some, all []string) bool { return len(union(slices.Clone(all), some)) == len(all) }
	return within(wanted.Commands, met.Commands) && within(wanted.Artifacts, met.Artifacts) && within(wanted.Conflicts, met.Conflicts) &&
		(wanted.Suite == "" || wanted.Suite == met.Suite) && (met.Whole || !wanted.Whole)
}

// requirementsOf gathers a handoff's own checks and those of all the work in its files. When those files will be its
// parent's whole result, the parent's requirements apply too: that is how the user's checks reach a lone coder, and why
// one of several parallel coders is not held to them.
func (p *Pipeline) requirementsOf(n *node) *harnessv1.Requirements {
	required := &harnessv1.Requirements{Conflicts: n.batchConflicts()}
	if n.combined {
		for _, invariant := range p.plan().GetInvariants() {
			required.Commands = union(required.Commands, []string{invariant.GetCommand()})
		}
	}
	for level := n; ; level = level.parent {
		if level == p.root {
			required.Commands, required.Suite = union(p.checks(), required.Commands), p.plan().GetSuite()
			required.Whole = true
		}
		for _, part := range level.behind() {
			required.Commands = union(required.Commands, part.handoff.GetAcceptance())
			required.Artifacts = union(required.Artifacts, part.handoff.GetArtifacts())
			if is[accepted](part) {
				required.Conflicts = union(required.Conflicts, part.batchConflicts())
			}
		}
		if level == p.root || !level.last() {
			return required
		}
	}
}

func (n *node) batchConflicts() []string {
	if n.batch == nil {
		return nil
	}
	return slices.Clone(n.batch.plan.GetConflicts())
}

// proofFor returns a verification that shows the handoff's files to meet its requirements, if there is one.
func (p *Pipeline) proofFor(n *node) *harnessv1.Verification { return p.passedFor(n).verification }

func (p *Pipeline) passedFor(n *node) passed {
	required := p.requirementsOf(n)
	for _, earlier := range slices.Backward(p.verified) {
		if (earlier.files == n.files || earlier.verification.GetSnapshot() == n.files) && covers(earlier.requirements, required) {
			return earlier
		}
	}
	return passed{}
}

// needsVerdict reports whether the handoff's files have yet to pass.
func (p *Pipeline) needsVerdict(n *node) bool {
	// An agent that only reads is not blamed for the state of files that nobody has touched yet.
	untouched := !n.writes() && len(n.batches) == 0 && !slices.ContainsFunc(n.upstream(), (*node).mayChange)
	if n != p.root && untouched && len(n.handoff.GetAcceptance())+len(n.handoff.GetArtifacts()) == 0 {
		return false
	}
	return p.proofFor(n) == nil
}

// verification returns the effect that judges the handoff's files, or nil while it has to wait for the baseline.
func (p *Pipeline) verification(n *node) Effect {
	verify := Verify{Handoff: n.id, Snapshot: n.files, Requirements: p.requirementsOf(n)}
	if p.inFollowUp() {
		verify.Since = p.root.input
	}
	if !verify.Whole {
		return verify
	}
	if p.lacksBaseline() {
		return nil
	}
	verify.Checks = p.checks()
	for _, s := range p.sessions {
		if !p.race.rivals(s, n) {
			verify.Declared = append(verify.Declared, s.end.GetTestChanges()...)
		}
	}
	verify.WantPatch = slices.ContainsFunc(p.nodes, func(other *node) bool { return other.agent.GetReviews() && !other.settled() })
	return verify
}

// verify asks for a verification, or acts on a failed one.
func (p *Pipeline) verify(n *node) Effect {
	state, wasRefused := n.state.(refused)
	if !wasRefused {
		return p.verification(n)
	}
	evidence, failure := p.refusal(state.verification)
	switch {
	case !n.writes() || n.state.phase() != phaseVerifying:
		p.repair(n, evidence, failure)
	case n.rounds >= p.plan().GetMaxRounds():
		p.giveUp(n, failure)
	case n.files == n.session.end.GetSnapshot():
		p.emitFor(n, &harnessv1.HandoffRework{HandoffId: n.id, Evidence: evidence})
	default:
		p.emitFor(n, &harnessv1.HandoffRework{HandoffId: n.id, Evidence: evidence, Snapshot: new(n.files)})
	}
	return nil
}
