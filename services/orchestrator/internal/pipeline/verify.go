package pipeline

import (
	"slices"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Demands are what a tree has to satisfy.
type Demands struct {
	Commands, Artifacts, Conflicts []string
	Suite                          string
	// Whole is set for the task's whole result, which gets a verdict.
	Whole bool
}

// passed remembers a verification, so that the same tree is not put through the same checks twice.
type passed struct {
	files        string
	demands      Demands
	verification *harnessv1.Verification
	patch        string
}

func (d *Demands) add(contract *harnessv1.Handoff) {
	d.Commands, d.Artifacts = union(d.Commands, contract.GetAcceptance()), union(d.Artifacts, contract.GetArtifacts())
}

func union(list, more []string) []string {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func (d Demands) covers(other Demands) bool {
	within := func(some, all []string) bool { return len(union(slices.Clone(all), some)) == len(all) }
	return within(other.Commands, d.Commands) && within(other.Artifacts, d.Artifacts) && within(other.Conflicts, d.Conflicts) &&
		(other.Suite == "" || other.Suite == d.Suite) && (d.Whole || !other.Whole)
}

// demandsOn gathers a handoff's own checks and those of all the work in its files. When those files will be its
// parent's whole result, the parent's demands apply too: that is how the user's checks reach a lone coder, and why
// one of several parallel coders is not held to them.
func (p *Pipeline) demandsOn(n *node) Demands {
	demands := Demands{Conflicts: n.batchConflicts()}
	if n.combined {
		for _, invariant := range p.plan().GetInvariants() {
			demands.Commands = union(demands.Commands, []string{invariant.GetCommand()})
		}
	}
	for level := n; ; level = level.parent {
		if level == p.root {
			demands.Commands, demands.Suite = union(slices.Clone(p.plan().GetAcceptance()), demands.Commands), p.plan().GetSuite()
			demands.Whole = true
		}
		for _, part := range level.behind() {
			demands.add(part.contract)
			if part.phase == accepted {
				demands.Conflicts = union(demands.Conflicts, part.batchConflicts())
			}
		}
		if level == p.root || !level.last() {
			return demands
		}
	}
}

func (n *node) batchConflicts() []string {
	if n.batch == nil {
		return nil
	}
	return slices.Clone(n.batch.plan.GetConflicts())
}

// proofFor returns a verification that shows the handoff's files to meet its demands, if there is one.
func (p *Pipeline) proofFor(n *node) *harnessv1.Verification { return p.passedFor(n).verification }

func (p *Pipeline) passedFor(n *node) passed {
	demands := p.demandsOn(n)
	for _, earlier := range slices.Backward(p.verified) {
		if (earlier.files == n.files || earlier.verification.GetSnapshot() == n.files) && earlier.demands.covers(demands) {
			return *earlier
		}
	}
	return passed{}
}

// needsVerdict reports whether the handoff's files have yet to pass.
func (p *Pipeline) needsVerdict(n *node) bool {
	// An agent that only reads is not blamed for the state of files that nobody has touched yet.
	untouched := !n.writes() && len(n.batches) == 0 && !slices.ContainsFunc(n.upstream(), (*node).mayChange)
	if n != p.root && untouched && len(n.contract.GetAcceptance())+len(n.contract.GetArtifacts()) == 0 {
		return false
	}
	return p.proofFor(n) == nil
}

// verification returns the effect that judges the handoff's files, or nil while it has to wait for the baseline.
func (p *Pipeline) verification(n *node) Effect {
	verify := Verify{Handoff: n.id, Snapshot: n.files, Demands: p.demandsOn(n)}
	if !verify.Whole {
		return verify
	}
	if p.lacksBaseline() {
		return nil
	}
	for _, s := range p.sessions {
		verify.Declared = append(verify.Declared, s.end.GetTestChanges()...)
	}
	verify.WantPatch = slices.ContainsFunc(p.nodes, func(other *node) bool { return other.agent.GetReviews() && !other.settled() })
	return verify
}

// verify asks for a verification, or acts on a failed one.
func (p *Pipeline) verify(n *node) Effect {
	if n.refused == nil {
		return p.verification(n)
	}
	evidence, failure := p.refusal(n.refused)
	switch {
	case !n.writes() || n.phase != verifying:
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
