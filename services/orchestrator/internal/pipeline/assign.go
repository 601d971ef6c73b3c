package pipeline

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/meter"
)

// assignOne sends the first of the ready handoffs that can be paid for to its session.
func (p *Pipeline) assignOne(ready []*node) {
	for _, n := range ready {
		allowance, short := p.allowance(n, ready)
		switch {
		case short == nil:
			p.assign(n, allowance)
			return
		case !short.mayReturn:
			p.overBudget(n, short)
			return
		}
	}
}

func (p *Pipeline) assign(n *node, allowance meter.Ceilings) {
	assignment := p.assignmentFor(n)
	assignment.Allowance = allowance
	assignment.Dispatch++
	assignment.AbandonedSessions = nil
	for _, s := range p.abandonedSessions() {
		assignment.AbandonedSessions = append(assignment.AbandonedSessions, s.name)
	}
	if p.race.attemptOf(n) != nil {
		assignment.AbandonedSessions = []string{allOtherSessions}
	}
	p.emitFor(n, assignment)

	agent := proto.CloneOf(n.agent)
	if p.model != "" && agent.GetModel() != "" {
		agent.Model = p.model
	}
	p.Keep(assignment.GetSnapshot())
	p.Send(assignment.GetSession(), agent.GetName(), &mailv1.Mail{Body: &mailv1.Mail_Assign{Assign: &mailv1.Assign{
		Assignment: assignment, Agent: agent, Workplace: p.Workplace(), ParentEvent: n.eventID,
	}}})
}

func (p *Pipeline) assignmentFor(n *node) *harnessv1.Assignment {
	if is[interrupted](n) {
		return proto.CloneOf(n.session.last)
	}
	assignment := &harnessv1.Assignment{
		HandoffId: n.id, Session: fmt.Sprintf("%s-%d", n.agent.GetName(), len(p.sessions)+1), Turn: 1,
		Contract: n.handoff, FirstStep: p.lastStep + 1, Delegates: p.delegatesOf(n), Snapshot: new(n.files),
	}
	if n.batch.plan.GetPurpose() == forDelegation {
		assignment.From = n.parent.agent.GetName()
	}
	if n.session == nil {
		assignment.Brief = p.brief(n)
		return assignment
	}
	last := n.session.last
	assignment.Session, assignment.Turn, assignment.Dispatch = last.GetSession(), last.GetTurn()+1, last.GetDispatch()
	assignment.Brief = n.handoff.GetSpec()
	if turn, _ := pastRefusal(n.state).(returning); turn.evidence != "" {
		assignment.Brief, assignment.Snapshot = turn.evidence, turn.snapshot
	}
	if n.agent.GetReviews() {
		// A repair may have changed the files since the evidence was written.
		assignment.Snapshot = new(n.files)
		assignment.Brief += p.forReview(n)
	}
	assignment.Brief += section("The user has added", p.unread...)
	return assignment
}

// Workplace returns what the task's sessions have in common.
func (p *Pipeline) Workplace() *harnessv1.Workplace {
	// The goal reaches a session in its brief, and the rest of the spec is already in the plan.
	spec := &harnessv1.TaskSpec{Pool: p.Spec.GetPool(), Priority: p.Spec.GetPriority(), Interactive: p.interactive(), AllowPackages: p.Spec.GetAllowPackages()}
	if local := p.Spec.GetSource().GetLocal(); local != nil {
		spec.Source = &harnessv1.Source{Local: local}
	}
	plan := p.plan()
	return &harnessv1.Workplace{
		Spec: spec, BaseSnapshot: p.base().GetBaseSnapshot(), Protect: plan.GetProtect(),
		Setup: plan.GetSetup(), Services: plan.GetServices(), Invariants: plan.GetInvariants(), ApprovedPackages: p.packages,
		Checked: plan.GetSuite() != "" || len(p.checks()) > 0,
	}
}
