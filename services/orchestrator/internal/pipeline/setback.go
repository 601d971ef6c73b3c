package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/config"
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

// mostTimeouts bounds how often one handoff is sent again or elsewhere.
const mostTimeouts = 2

// actOnReport deals with every end of a turn but plain success.
func (p *Pipeline) actOnReport(n *node, end *harnessv1.SessionEnd) {
	switch end.GetOutcome() {
	case harnessv1.Outcome_OUTCOME_DELEGATED:
		p.delegate(n, end.GetHandoffs())
	case harnessv1.Outcome_OUTCOME_REJECTED:
		p.actOnRejection(n, end.GetSummary())
	case harnessv1.Outcome_OUTCOME_DECLINED:
		p.giveUp(n, machine.Logic("declined", fmt.Sprintf("%s declined the work: %s", n.agent.GetName(), end.GetSummary())))
	case harnessv1.Outcome_OUTCOME_DONE:
		// It was told of a failure and delegated nothing more, so the failure stands.
		p.giveUp(n, machine.Logic(n.childFailure.GetReason(), fmt.Sprintf("%s\n%s stopped there: %s", n.childFailure.GetMessage(), n.agent.GetName(), end.GetSummary())))
	default:
		if end.GetFailure().GetClass() == harnessv1.FailureClass_FAILURE_CLASS_LOGIC {
			p.giveUp(n, end.GetFailure())
		} else {
			p.failFrom(n, end.GetFailure())
		}
	}
}

func (p *Pipeline) delegate(n *node, asked []*harnessv1.Handoff) {
	handoffs := make([]*harnessv1.Handoff, len(asked))
	for i, handoff := range asked {
		handoffs[i] = proto.CloneOf(handoff)
		handoffs[i].Id = cmp.Or(handoff.GetId(), fmt.Sprintf("h%d", len(p.nodes)+i))
	}
	err := p.checkDelegation(n, handoffs)
	switch {
	case err == nil:
		p.emitFor(n, &harnessv1.HandoffPlan{Parent: n.id, Purpose: forDelegation, Handoffs: handoffs, Snapshot: n.files})
	case n.rounds >= p.plan().GetMaxRounds():
		p.giveUp(n, machine.Logic("bad_handoff", fmt.Sprintf("%s's handoffs were refused: %v", n.agent.GetName(), err)))
	default:
		p.emitFor(n, &harnessv1.HandoffRework{HandoffId: n.id, Evidence: fmt.Sprintf("Your handoffs were refused, and none was sent: %v. Send them again, corrected.", err)})
	}
}

func (p *Pipeline) checkDelegation(n *node, handoffs []*harnessv1.Handoff) error {
	if most := int(p.plan().GetMaxWidth()); len(handoffs) > most {
		return fmt.Errorf("there are %d and the limit is %d", len(handoffs), most)
	}
	delegates := p.delegatesOf(n)
	for _, handoff := range handoffs {
		agents := []string{handoff.GetTo()}
		if other, reassigns := strings.CutPrefix(handoff.GetOnTimeout(), "reassign:"); reassigns {
			agents = append(agents, other)
		}
		for _, agent := range agents {
			if _, allowed := delegates[agent]; !allowed {
				return fmt.Errorf("%s cannot hand work to %q", n.agent.GetName(), agent)
			}
		}
	}
	var done []string
	for _, child := range n.children() {
		reused := slices.ContainsFunc(handoffs, func(h *harnessv1.Handoff) bool { return h.GetId() == child.handoff.GetId() })
		if is[accepted](child) && !reused {
			done = append(done, child.handoff.GetId())
		}
	}
	return config.CheckGraph(handoffs, done)
}

// delegatesOf returns the agents that a handoff's agent may hand work to, with their descriptions.
func (p *Pipeline) delegatesOf(n *node) map[string]string {
	if n.depth() >= p.plan().GetMaxDepth() {
		return nil
	}
	delegates := map[string]string{}
	for _, name := range n.agent.GetDelegatesTo() {
		if agent := p.plan().GetAgents()[name]; agent != nil {
			delegates[name] = agent.GetDescription()
		}
	}
	return delegates
}

func (p *Pipeline) actOnRejection(n *node, comments string) {
	if n.repaired != nil {
		p.emitFor(n, &harnessv1.HandoffRework{HandoffId: n.id, Snapshot: new(n.files), Evidence: fmt.Sprintf(
			"%s has answered your comments. Review the work again.\n\n%s", n.repaired.agent.GetName(), n.repaired.summary)})
		return
	}
	p.repair(n, fmt.Sprintf("The %s rejected the work. Deal with each of these comments:\n\n%s", n.agent.GetName(), comments),
		machine.Logic("review_rejected", fmt.Sprintf("The %s rejected the work: %s", n.agent.GetName(), comments)))
}

// repair sends a handoff's files back to whoever worked on them last. With no rounds or nobody left, failure stands.
func (p *Pipeline) repair(n *node, evidence string, failure *harnessv1.Failure) {
	agent, continues := p.repairer(n)
	switch {
	case agent != "" && n == p.root && n.delegation() == nil:
		p.planFollowUp(evidence)
	case failure != nil && (agent == "" || n.rounds >= p.plan().GetMaxRounds()):
		p.rollBack(n, failure)
	case agent == "":
		p.Fail(machine.Logic("no_agent", "No agent of this pipeline can act on the message that was sent."))
	default:
		p.emitFor(n, &harnessv1.HandoffPlan{
			Parent: n.id, Purpose: forRepair, Snapshot: n.files, Continues: continues,
			Handoffs: []*harnessv1.Handoff{{Id: "repair", To: agent, Spec: evidence}},
		})
	}
}

func (p *Pipeline) resolveConflicts(n *node, m merging) {
	conflicts, incoming := m.conflicts, m.merged[len(m.merged)-1]
	agent, _ := p.repairer(n)
	if agent == "" {
		p.rollBack(n, machine.Logic("merge_conflict", "Parallel changes conflict in "+strings.Join(conflicts, ", ")+"."))
		return
	}
	p.emitFor(n, &harnessv1.HandoffPlan{
		Parent: n.id, Purpose: forConflict, Snapshot: n.files, Conflicts: conflicts,
		Handoffs: []*harnessv1.Handoff{{Id: "resolve", To: agent, Spec: conflictBrief(conflicts, incoming, m.merged), Targets: conflicts}},
	})
}

// repairer picks the newest writer behind the handoff's files. Its session goes on if it wrote them alone.
// A rejection with no writer behind it, as of a plan, goes to the agent just before, as does a person's message in a
// pipeline that only reads. A follow-up goes back to the revisions before it.
func (p *Pipeline) repairer(n *node) (agent, continues string) {
	behind := slices.DeleteFunc(n.behind(), func(b *node) bool { return !is[accepted](b) || b.session == nil || b.agent.GetReviews() })
	slices.SortFunc(behind, func(a, b *node) int { return b.state.(accepted).order - a.state.(accepted).order })
	authors := filter(behind, (*node).writes)
	messageForReader := (len(p.unread) > 0 || p.inFollowUp()) && p.anyWriter() == ""
	if len(authors) == 0 && (messageForReader || n.report().GetOutcome() == harnessv1.Outcome_OUTCOME_REJECTED) {
		authors = behind[:min(1, len(behind))]
	}
	if len(authors) == 0 && n.previous != nil {
		return p.repairer(n.previous)
	}
	if len(authors) == 0 {
		return p.anyWriter(), ""
	}
	newest := authors[0]
	alone := !slices.ContainsFunc(authors, func(b *node) bool { return b.session != newest.session })
	free := is[accepted](newest.session.node) && !newest.session.active
	if free && (alone || newest.batch.plan.GetPurpose() == forRepair) {
		continues = newest.session.name
	}
	return newest.agent.GetName(), continues
}

// anyWriter returns an agent that the pipeline lets change files, or "".
func (p *Pipeline) anyWriter() string {
	var reachable []string
	for _, stage := range p.plan().GetStages() {
		reachable = append(reachable, stage.GetTo())
		reachable = append(reachable, p.plan().GetAgents()[stage.GetTo()].GetDelegatesTo()...)
	}
	slices.Sort(reachable)
	for _, name := range reachable {
		if p.plan().GetAgents()[name].GetPolicy().GetWrites() {
			return name
		}
	}
	return ""
}

// replan tells a delegating agent which of its handoffs failed. The others' work is kept.
func (p *Pipeline) replan(n *node, b *batch) {
	if !p.canReplan(n) {
		p.giveUp(n, b.firstFailure())
		return
	}
	p.emitFor(n, &harnessv1.HandoffRework{HandoffId: n.id, Evidence: replanBrief(b) + p.abandonedCalls(), Snapshot: new(n.files)})
}

// rollBack undoes a delegation whose combined result cannot be put right, so that its agent can plan again.
func (p *Pipeline) rollBack(n *node, failure *harnessv1.Failure) {
	b := n.delegation()
	if b == nil || n.state.phase() != phaseVerifying || !p.canReplan(n) {
		p.giveUp(n, failure)
		return
	}
	p.emitFor(n, &harnessv1.HandoffRework{HandoffId: n.id, Snapshot: new(b.plan.GetSnapshot()), Evidence: "The combined result of your handoffs " +
		"could not be put right, so the files are back to where they were before you sent them. Plan again.\n\n" + failure.GetMessage()})
}

func (p *Pipeline) canReplan(n *node) bool { return !n.isGroup() && n.rounds < p.plan().GetMaxRounds() }

// giveUp fails a handoff if an agent above it can still do something about that. Otherwise it stops the task and
// leaves the handoff open, so that a resume goes on with it.
func (p *Pipeline) giveUp(n *node, failure *harnessv1.Failure) {
	for child := n; child.parent != nil; child = child.parent {
		delegator := child.parent.delegation() != nil && child.parent.state.phase() != phaseWorking
		if delegator && p.canReplan(child.parent) {
			p.emitFor(n, &harnessv1.HandoffDone{HandoffId: n.id, Snapshot: n.files, Failure: failure})
			return
		}
	}
	p.failFrom(n, failure)
}

func (p *Pipeline) timeOut(n *node) {
	next, reassigns := strings.CutPrefix(n.handoff.GetOnTimeout(), "reassign:")
	switch {
	case n.timeouts >= mostTimeouts:
		next = ""
	case n.handoff.GetOnTimeout() == "retry":
		next = n.agent.GetName()
	case !reassigns || next == n.agent.GetName() || p.plan().GetAgents()[next] == nil:
		next = ""
	}
	p.Send(n.session.name, n.agent.GetName(), &mailv1.Mail{Body: &mailv1.Mail_HaltSession{HaltSession: &harnessv1.SessionHalt{Abort: true}}})
	p.emitFor(n, &harnessv1.HandoffTimeout{HandoffId: n.id, NextAgent: next})
}

func (n *node) timedOut() *harnessv1.Failure {
	return machine.Logic("handoff_timeout", fmt.Sprintf("%s did not finish the handoff %s within %s.", n.agent.GetName(), n.id, n.handoff.GetTimeout()))
}
