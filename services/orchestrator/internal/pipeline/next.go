package pipeline

import (
	"fmt"
	"slices"
	"time"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

// Effect is something that has to happen outside the machine. Each names the input that answers it.
type Effect interface {
	// Key is the same for as long as the same effect is pending.
	Key() string
}

type (
	// Prepare inspects the source and resolves the plan: Prepared.
	Prepare struct{}
	// Merge merges Theirs into Ours: Merged.
	Merge struct{ Handoff, Base, Ours, Theirs string }
	// Verify judges a snapshot: Verified.
	Verify struct {
		Handoff, Snapshot string
		*harnessv1.Requirements
		// Since is the files that a follow-up started from. What they hold already is not the agents' doing.
		Since string
		// These are for a whole result.
		Checks    []string
		Declared  []*harnessv1.TestChange
		WantPatch bool
	}
	// RunBaseline runs the suite on the starting tree: BaselineRan.
	RunBaseline struct{}
	// Push sends the result to the task's git remote: Pushed.
	Push struct {
		Snapshot, Message string
		// Revisions is set for a follow-up, which is the last of them.
		Revisions []*harnessv1.Revision
	}
)

// Key implements Effect.
func (Prepare) Key() string { return "prepare" }

// Key implements Effect.
func (e Merge) Key() string { return "merge " + e.Handoff + " " + e.Ours + " " + e.Theirs }

// Key implements Effect.
func (e Verify) Key() string { return "verify " + e.Handoff + " " + e.Snapshot }

// Key implements Effect.
func (RunBaseline) Key() string { return "baseline" }

// Key implements Effect.
func (Push) Key() string { return "push" }

// Next emits every event that follows from the state alone. It returns the effects that are pending, and when to
// look again even if nothing has happened.
func (p *Pipeline) Next() (effects []Effect, wake time.Time) {
	for {
		before := len(p.Out.Events)
		effects = p.advance()
		if len(p.Out.Events) == before {
			return effects, p.wakeTime()
		}
	}
}

// advance stops at the first event that it emits.
func (p *Pipeline) advance() []Effect {
	switch {
	case p.Spec == nil || p.Ended != nil:
		p.beginQueued()
		return nil
	case p.halt != nil:
		if !slices.ContainsFunc(p.sessions, func(s *session) bool { return s.active }) {
			p.end(&harnessv1.TaskEnd{State: p.halt.GetState(), Failure: p.halt.GetFailure()})
		}
		return nil
	case !p.deadline.IsZero() && !p.Now.Before(p.deadline):
		p.Fail(machine.Resource("deadline", "The task did not finish by its deadline."))
		return nil
	case p.Start == nil:
		return []Effect{Prepare{}}
	case p.revision.GetStart() == nil:
		return p.readBranch()
	case is[pending](p.root) && p.inFollowUp():
		p.planFollowUp("")
		return nil
	case is[pending](p.root):
		p.emitFor(p.root, &harnessv1.HandoffPlan{Purpose: forPipeline, Handoffs: p.firstStages(), Snapshot: p.root.files})
		return nil
	case is[accepted](p.root):
		return p.deliver()
	}

	var effects []Effect
	if p.lacksBaseline() {
		effects = append(effects, RunBaseline{})
	}
	var ready []*node
	before := len(p.Out.Events)
	for _, n := range append([]*node{p.root}, p.nodes...) {
		effect, wantsSession := p.advanceNode(n)
		if len(p.Out.Events) > before {
			return nil
		}
		if effect != nil {
			effects = append(effects, effect)
		}
		if wantsSession {
			ready = append(ready, n)
		}
	}
	p.assignOne(ready)
	return effects
}

// advanceNode emits an event, returns an effect, says that the handoff is ready for its agent, or does none of these.
func (p *Pipeline) advanceNode(n *node) (effect Effect, ready bool) {
	// Nobody takes over from a session that timed out until it has stopped and said what it did.
	if slices.ContainsFunc(p.sessions, func(s *session) bool { return s.active && s.node == n && s != n.session }) {
		return nil, false
	}
	switch state := pastRefusal(n.state).(type) {
	case repairing:
		if failure := n.failedHelper(); failure != nil {
			p.rollBack(n, failure)
		}
	case merging:
		if len(state.conflicts) == 0 {
			return p.mergeNext(n, state), false
		}
		p.resolveConflicts(n, state)
	case delegated:
		if n == p.race.node {
			return p.advanceRace(), false
		}
	case starting, returning:
		if n.isGroup() {
			p.startGroup(n)
			return nil, false
		}
		// A reviewer's time is not spent on work that fails its checks.
		if n.judges() && p.needsVerdict(n) {
			return p.verify(n), false
		}
		return nil, true
	case interrupted:
		return nil, true
	case running:
		if !state.expires.IsZero() && !p.Now.Before(state.expires) {
			p.timeOut(n)
		}
	case reported:
		p.actOnReport(n, state.end)
	case verifying:
		return p.conclude(n), false
	}
	return nil, false
}

func (p *Pipeline) mergeNext(n *node, m merging) Effect {
	merge := Merge{Handoff: n.id, Base: m.base(), Ours: n.files, Theirs: m.queue[0].files}
	switch {
	case merge.Ours == merge.Base || len(m.merged) == 0:
		p.Merged(merge, merge.Theirs, nil)
	case merge.Theirs == merge.Base || merge.Theirs == merge.Ours:
		p.Merged(merge, merge.Ours, nil)
	default:
		return merge
	}
	return nil
}

// conclude takes a handoff whose files are complete to its end.
func (p *Pipeline) conclude(n *node) Effect {
	if b := n.delegation(); b != nil && !b.reported && b.firstFailure() != nil {
		p.replan(n, b)
		return nil
	}
	// The last judge sees to an unread message itself, or the work that it causes would be delivered unjudged.
	if len(p.unread) > 0 && (n == p.root || n.judges() && n.last()) {
		p.repair(n, "The user has written since the last agent finished. Do what they ask.", nil)
		return nil
	}
	if n.judges() && n.repaired != nil {
		p.emitFor(n, &harnessv1.HandoffRework{HandoffId: n.id, Snapshot: new(n.files), Evidence: fmt.Sprintf(
			"%s has worked on it since you approved. Review the work again.\n\n%s", n.repaired.agent.GetName(), n.repaired.summary)})
		return nil
	}
	if p.needsVerdict(n) {
		return p.verify(n)
	}
	files := n.files
	if proof := p.proofFor(n); proof != nil {
		files = proof.GetSnapshot()
	}
	p.emitFor(n, &harnessv1.HandoffDone{HandoffId: n.id, Snapshot: files})
	return nil
}

func (p *Pipeline) end(end *harnessv1.TaskEnd) {
	end.UnconfirmedCalls = p.unconfirmedCalls()
	p.emit(end)
}

func (p *Pipeline) wakeTime() time.Time {
	if p.Ended != nil || p.halt != nil {
		return time.Time{}
	}
	wake := p.deadline
	for _, n := range p.nodes {
		turn, _ := n.state.(running)
		if !turn.expires.IsZero() && (wake.IsZero() || turn.expires.Before(wake)) {
			wake = turn.expires
		}
	}
	return wake
}

func (p *Pipeline) unconfirmedCalls() []string {
	var calls []string
	for _, s := range p.sessions {
		calls = slices.Concat(calls, s.end.GetUnconfirmedCalls())
	}
	return calls
}
