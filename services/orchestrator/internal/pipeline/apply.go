package pipeline

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

// Apply folds one event into the state. It only assigns what the event and its routing say.
func (p *Pipeline) Apply(event *harnessv1.Event) {
	id, at, routing := p.Count(), event.GetTime().AsTime(), event.GetRouting()
	if routing == nil {
		routing = p.route(event)
	}
	switch e := event.GetPayload().(type) {
	case *harnessv1.Event_TaskSubmit:
		p.Spec, p.submitted = e.TaskSubmit.GetSpec(), at
		p.revision.Text, p.revision.CreateTime = machine.Clip(p.Spec.GetGoal(), statusBytes), event.GetTime()
		if deadline := p.Spec.GetDeadline(); deadline != nil {
			p.deadline = deadline.AsTime()
		}
	case *harnessv1.Event_TaskStart:
		p.Start, p.root.eventID, p.losses = e.TaskStart, id, 0
		p.limits = overlaid(p.plan().GetLimits(), p.limits)
		p.root.input, p.root.files = p.Start.GetBaseSnapshot(), p.Start.GetBaseSnapshot()
		p.revision.Start = &harnessv1.BranchState{BaseCommit: p.Start.GetBaseCommit(), BaseSnapshot: p.Start.GetBaseSnapshot()}
	case *harnessv1.Event_RevisionRequest:
		p.addRevision(e.RevisionRequest, at)
	case *harnessv1.Event_RevisionBegin:
		p.applyBegin(id, e.RevisionBegin)
	case *harnessv1.Event_RevisionBranch:
		p.applyBranch(e.RevisionBranch)
	case *harnessv1.Event_TaskHalt:
		p.halt, p.Ended = e.TaskHalt, nil
	case *harnessv1.Event_TaskEnd:
		p.applyEnd(e.TaskEnd, at)
	case *harnessv1.Event_TaskResume:
		p.applyResume(e.TaskResume, routing, at)
	case *harnessv1.Event_TaskWaits:
		p.waits[e.TaskWaits.GetSession()] = e.TaskWaits.GetWaits()
	case *harnessv1.Event_TaskSteer:
		p.applySteer(e.TaskSteer, routing)
	case *harnessv1.Event_TaskDecide:
		p.applyDecision(e.TaskDecide)
	case *harnessv1.Event_TaskBaseline:
		p.baselines[p.base().GetBaseSnapshot()], p.losses = e.TaskBaseline, 0
	case *harnessv1.Event_TaskPush:
		p.pushed = e.TaskPush
	case *harnessv1.Event_ErrorRaised:
		p.losses++
	case *harnessv1.Event_HandoffPlan:
		p.applyPlan(id, e.HandoffPlan, routing.GetHandoffIds())
	case *harnessv1.Event_HandoffRequest:
		p.applyRequest(id, e.HandoffRequest, routing, at)
	case *harnessv1.Event_HandoffReport:
		p.applyReport(e.HandoffReport, at)
	case *harnessv1.Event_HandoffMerge:
		p.applyMerge(p.byID[e.HandoffMerge.GetHandoffId()], e.HandoffMerge)
	case *harnessv1.Event_HandoffVerify:
		p.applyVerify(p.byID[e.HandoffVerify.GetHandoffId()], e.HandoffVerify, routing)
	case *harnessv1.Event_HandoffRework:
		p.applyRework(p.byID[e.HandoffRework.GetHandoffId()], e.HandoffRework, routing)
	case *harnessv1.Event_HandoffDone:
		p.applyDone(p.byID[e.HandoffDone.GetHandoffId()], e.HandoffDone)
	case *harnessv1.Event_AttemptsCompare:
		p.race.comparison, p.losses = e.AttemptsCompare, 0
	case *harnessv1.Event_AttemptsChoose:
		p.applyChoice(e.AttemptsChoose)
	case *harnessv1.Event_HandoffTimeout:
		p.applyTimeout(p.byID[e.HandoffTimeout.GetHandoffId()], e.HandoffTimeout)
	}
	for _, transition := range routing.GetTransitions() {
		p.applyTransition(p.byID[transition.GetHandoffId()], transition, event.GetHandoffReport().GetEnd())
	}
}

// applyTransition is given the end of the handoff's turn if that is what caused the transition.
func (p *Pipeline) applyTransition(n *node, transition *harnessv1.Transition, end *harnessv1.SessionEnd) {
	var results []*node
	for _, id := range transition.GetMerge() {
		results = append(results, p.byID[id])
	}
	if transition.GetTakesFiles() {
		n.files, n.combined = end.GetSnapshot(), false
	}
	switch transition.GetKind() {
	case toStart:
		n.state = merging{detour: detour{starting{}}, batch: n.batch, queue: results}.orNext()
	case toCollect:
		n.state = merging{detour: detour{verifying{}}, batch: n.delegation(), queue: results}.orNext()
	case toVerify:
		n.state, n.childFailure = verifying{}, nil
		n.addToAccount(end.GetSummary())
	case toReport:
		n.state = reported{end}
		n.addToAccount(end.GetSummary())
	case toResend:
		n.state = interrupted{exhausted: end.GetMeter()}
	case toResendForMessage:
		n.state, n.session.steered = interrupted{}, end.GetSteeringSeen()
	case toRetry:
		n.state = returning{evidence: transition.GetMessage()}
	case toDrop:
		n.state = dropped{}
	}
}

func (n *node) addToAccount(summary string) {
	if summary != "" {
		n.summary, n.account = summary, union(n.account, []string{summary})
	}
}

func overlaid(limits, over *harnessv1.Limits) *harnessv1.Limits {
	result := &harnessv1.Limits{}
	proto.Merge(result, limits)
	proto.Merge(result, over)
	return result
}

func (p *Pipeline) applyPlan(eventID string, plan *harnessv1.HandoffPlan, ids []string) {
	parent, b := p.byID[plan.GetParent()], &batch{plan: plan}
	byLocalID := map[string]*node{}
	for i, handoff := range plan.GetHandoffs() {
		n := &node{
			id: ids[i], handoff: handoff, agent: p.agentNamed(parent, handoff.GetTo()),
			parent: parent, batch: b, eventID: eventID, state: pending{}, files: plan.GetSnapshot(),
		}
		if p.inFollowUp() {
			n.revision = p.revision.GetNumber()
		}
		p.nodes, p.byID[n.id], byLocalID[handoff.GetId()] = append(p.nodes, n), n, n
		b.nodes = append(b.nodes, n)
	}
	b.nodes[0].session = p.sessionNamed(plan.GetContinues())
	for _, n := range b.nodes {
		for _, id := range n.handoff.GetAfter() {
			// An id from an earlier batch is already part of the files that this one starts from.
			if before := byLocalID[id]; before != nil {
				n.after = append(n.after, before)
			}
		}
	}
	parent.batches, parent.files = append(parent.batches, b), plan.GetSnapshot()
	p.noteBatch(parent, b)
	switch plan.GetPurpose() {
	case forPipeline, forDelegation, forAttempts:
		parent.state = delegated{}
	case forConflict:
		rest := parent.state.(merging)
		rest.conflicts = nil
		parent.state = repairing{detour{rest.orNext()}, b.nodes[0]}
	case forRepair:
		parent.state = repairing{detour{pastRefusal(parent.state)}, b.nodes[0]}
		p.countRound(parent)
	}
}

func (p *Pipeline) countRound(n *node) {
	n.rounds++
	p.setbacks++
}

func (p *Pipeline) applyRequest(eventID string, assignment *harnessv1.Assignment, routing *harnessv1.Routing, at time.Time) {
	n, s := p.byID[assignment.GetHandoffId()], p.sessionNamed(assignment.GetSession())
	if s == nil {
		s = &session{name: assignment.GetSession()}
		p.sessions = append(p.sessions, s)
		p.race.noteNewSession(s, n)
	}
	if n.state.phase() == phasePreparing {
		n.input = n.files
	}
	if routing.GetReadsMessages() {
		p.unread = nil
	}
	n.state, n.session, n.eventID, n.repaired = running{}, s, eventID, nil
	// The timeout was validated with the rest of the handoff. An empty one is none.
	if timeout, _ := time.ParseDuration(n.handoff.GetTimeout()); timeout > 0 {
		n.state = running{expires: at.Add(timeout)}
	}
	if !s.active {
		s.clockOffset = p.clock - s.end.GetSeconds()
	}
	s.node, s.last, s.active = n, assignment, true
	s.spans = append(s.spans, Span{Session: s.name, Agent: n.agent.GetName(), Dispatch: assignment.GetDispatch(), Begin: at})
	delete(p.waits, s.name)
}

func (p *Pipeline) applyReport(report *harnessv1.HandoffReport, at time.Time) {
	s, end := p.sessionNamed(report.GetSession()), report.GetEnd()
	p.setbacks += end.GetRetries() - s.end.GetRetries()
	s.end = end
	p.clock, p.lastStep = max(p.clock, s.clockOffset+end.GetSeconds()), max(p.lastStep, end.GetLastStep())
	if end.GetDispatch() == s.last.GetDispatch() {
		span := &s.spans[len(s.spans)-1]
		s.active, span.End, span.Failure = false, at, end.GetFailure()
		delete(p.waits, s.name)
	}
}

func (p *Pipeline) applyMerge(n *node, merge *harnessv1.HandoffMerge) {
	m := n.state.(merging)
	incoming := m.queue[0]
	m.queue, m.merged, m.conflicts = m.queue[1:], slices.Concat(m.merged, incoming.upstream(), []*node{incoming}), merge.GetConflicts()
	n.combined = n.combined || merge.GetSnapshot() != n.files && merge.GetSnapshot() != incoming.files
	n.state, n.files, p.losses = m.orNext(), merge.GetSnapshot(), 0
}

func (p *Pipeline) applyVerify(n *node, verify *harnessv1.HandoffVerify, routing *harnessv1.Routing) {
	verification := verify.GetVerification()
	p.judged, p.losses = verification, 0
	for _, check := range verification.GetChecks() {
		p.clock += check.GetDuration().AsDuration().Seconds()
	}
	if verification.GetPassed() {
		p.verified = append(p.verified, passed{n.files, routing.GetPassed(), verification, verify.GetPatch()})
		return
	}
	n.state = refused{detour{pastRefusal(n.state)}, verification}
	p.askedAboutNoChange = p.askedAboutNoChange || isNoChange(verification)
}

func (p *Pipeline) applyRework(n *node, rework *harnessv1.HandoffRework, routing *harnessv1.Routing) {
	if routing.GetCountsRound() {
		p.countRound(n)
	}
	if b := n.delegation(); b != nil && n.state.phase() == phaseVerifying {
		n.childFailure, b.reported = cmp.Or(n.failedHelper(), b.firstFailure(), n.childFailure), true
	}
	if rework.Snapshot != nil {
		n.files = rework.GetSnapshot()
	}
	n.state = returning{evidence: rework.GetEvidence(), snapshot: rework.Snapshot}
}

func (p *Pipeline) applyDone(n *node, done *harnessv1.HandoffDone) {
	n.files, n.childFailure = done.GetSnapshot(), nil
	if done.GetFailure() != nil {
		refusal, _ := n.state.(refused)
		n.state = failed{done.GetFailure(), refusal.verification.GetChecks()}
		return
	}
	n.state = accepted{order: p.acceptances}
	p.acceptances++
	if n.isAttempt() {
		p.race.attemptOf(n).result = p.proofFor(n)
	}
	if parent := n.parent; parent != nil && is[repairing](parent) {
		parent.state, parent.files, parent.repaired = parent.state.(repairing).next, n.files, n
		parent.combined = parent.combined && !n.writes()
	}
}

func (p *Pipeline) applyTimeout(n *node, timeout *harnessv1.HandoffTimeout) {
	p.setbacks++
	n.timeouts++
	delete(p.waits, n.session.name)
	n.session = nil
	if timeout.GetNextAgent() == "" {
		n.state = reported{&harnessv1.SessionEnd{Outcome: harnessv1.Outcome_OUTCOME_FAILED, Failure: n.timedOut()}}
	} else {
		n.state, n.agent = returning{}, p.agentNamed(n.parent, timeout.GetNextAgent())
	}
}

func (p *Pipeline) applySteer(said *harnessv1.Steering, routing *harnessv1.Routing) {
	for _, name := range routing.GetListeners() {
		p.sessionNamed(name).steered++
	}
	if said.GetModel() != "" && said.GetSession() == "" {
		p.model = said.GetModel()
	}
	if said.GetText() == "" || said.GetMode() == harnessv1.SteeringMode_STEERING_MODE_COMPACT {
		return
	}
	p.said = append(p.said, said.GetText())
	p.noteMessage(said, routing.GetListeners())
	if routing.GetUnread() {
		p.unread = append(p.unread, said.GetText())
	}
}

// applyDecision ends a wait. Packages that it approves are the whole task's from then on, checks included.
func (p *Pipeline) applyDecision(decision *harnessv1.Decision) {
	for name, waits := range p.waits {
		i := slices.IndexFunc(waits, func(w *harnessv1.Wait) bool { return w.GetId() == decision.GetWaitId() })
		if i < 0 {
			continue
		}
		if decision.GetApproved() {
			p.packages = slices.Concat(p.packages, waits[i].GetPackages())
		}
		p.waits[name] = slices.Delete(slices.Clone(waits), i, i+1)
	}
}

func (p *Pipeline) applyResume(resume *harnessv1.TaskResume, routing *harnessv1.Routing, at time.Time) {
	p.Ended, p.halt, p.losses = nil, nil, 0
	p.revision.State, p.revision.Failure, p.revision.EndTime = revisionRunning, nil, nil
	p.limits, p.model = overlaid(p.limits, resume.GetLimits()), cmp.Or(resume.GetModel(), p.model)
	if routing.GetLiftsDeadline() {
		p.deadline = time.Time{}
	}
	if resume.GetFork() != nil {
		p.submitted, p.pushed = at, nil
		p.cancelQueued()
	}
	for _, s := range p.sessions {
		if routing.GetRenewsBudgets() {
			s.baseline = s.end
		}
		if resume.GetFork() != nil {
			s.spans, s.active = nil, s.active && s.hasTurn()
		}
	}
	for _, n := range p.byID {
		n.rounds, n.timeouts = 0, 0
	}
}
