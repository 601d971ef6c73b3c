package pipeline

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Apply folds one event into the state. It decides nothing.
func (p *Pipeline) Apply(event *harnessv1.Event) {
	id, at := p.Count(), event.GetTime().AsTime()
	switch event.GetPayload().(type) {
	case *harnessv1.Event_ErrorRaised:
		p.losses++
	case *harnessv1.Event_TaskStart, *harnessv1.Event_TaskBaseline, *harnessv1.Event_HandoffMerge, *harnessv1.Event_HandoffVerify, *harnessv1.Event_TaskResume:
		p.losses = 0
	}
	switch e := event.GetPayload().(type) {
	case *harnessv1.Event_TaskSubmit:
		p.Spec, p.submitted = e.TaskSubmit.GetSpec(), at
		if deadline := p.Spec.GetDeadline(); deadline != nil {
			p.deadline = deadline.AsTime()
		}
	case *harnessv1.Event_TaskStart:
		p.Start, p.root.eventID = e.TaskStart, id
		p.limits = overlaid(p.plan().GetLimits(), p.limits)
		p.root.input, p.root.files = p.Start.GetBaseSnapshot(), p.Start.GetBaseSnapshot()
	case *harnessv1.Event_TaskHalt:
		p.halt, p.Ended = e.TaskHalt, nil
	case *harnessv1.Event_TaskEnd:
		p.Ended, p.halt = e.TaskEnd, nil
		clear(p.waits)
	case *harnessv1.Event_TaskResume:
		p.applyResume(e.TaskResume, at)
	case *harnessv1.Event_TaskWaits:
		p.waits[e.TaskWaits.GetSession()] = e.TaskWaits.GetWaits()
	case *harnessv1.Event_TaskSteer:
		p.applySteer(e.TaskSteer)
	case *harnessv1.Event_TaskDecide:
		p.applyDecision(e.TaskDecide)
	case *harnessv1.Event_TaskBaseline:
		p.baseline = e.TaskBaseline
	case *harnessv1.Event_TaskPush:
		p.pushed = e.TaskPush
	case *harnessv1.Event_HandoffPlan:
		p.applyPlan(id, e.HandoffPlan)
	case *harnessv1.Event_HandoffRequest:
		p.applyRequest(id, e.HandoffRequest, at)
	case *harnessv1.Event_HandoffReport:
		p.applyReport(e.HandoffReport, at)
	case *harnessv1.Event_HandoffMerge:
		n := p.byID[e.HandoffMerge.GetHandoffId()]
		merged := n.merge.queue[0]
		n.merge.queue, n.merge.merged = n.merge.queue[1:], append(append(n.merge.merged, merged.upstream()...), merged)
		n.combined = n.combined || e.HandoffMerge.GetSnapshot() != n.files && e.HandoffMerge.GetSnapshot() != merged.files
		n.files, n.merge.conflicts = e.HandoffMerge.GetSnapshot(), e.HandoffMerge.GetConflicts()
	case *harnessv1.Event_HandoffVerify:
		p.applyVerify(p.byID[e.HandoffVerify.GetHandoffId()], e.HandoffVerify)
	case *harnessv1.Event_HandoffRework:
		p.applyRework(p.byID[e.HandoffRework.GetHandoffId()], e.HandoffRework)
	case *harnessv1.Event_HandoffDone:
		p.applyDone(p.byID[e.HandoffDone.GetHandoffId()], e.HandoffDone)
	case *harnessv1.Event_HandoffTimeout:
		p.applyTimeout(p.byID[e.HandoffTimeout.GetHandoffId()], e.HandoffTimeout)
	}
}

func overlaid(limits, over *harnessv1.Limits) *harnessv1.Limits {
	result := &harnessv1.Limits{}
	proto.Merge(result, limits)
	proto.Merge(result, over)
	return result
}

func (p *Pipeline) applyPlan(eventID string, plan *harnessv1.HandoffPlan) {
	parent, b := p.byID[plan.GetParent()], &batch{plan: plan}
	byLocalID := map[string]*node{}
	for _, contract := range plan.GetHandoffs() {
		n := &node{
			id: p.freeID(contract.GetId()), contract: contract, agent: p.plan().GetAgents()[contract.GetTo()],
			parent: parent, batch: b, eventID: eventID, phase: pending, files: plan.GetSnapshot(),
			session: p.sessionNamed(plan.GetContinues()),
		}
		p.nodes, p.byID[n.id], byLocalID[contract.GetId()] = append(p.nodes, n), n, n
		b.nodes = append(b.nodes, n)
	}
	for _, n := range b.nodes {
		for _, id := range n.contract.GetAfter() {
			// An id from an earlier batch is already part of the files that this one starts from.
			if before := byLocalID[id]; before != nil {
				n.after = append(n.after, before)
			}
		}
	}
	parent.batches, parent.files = append(parent.batches, b), plan.GetSnapshot()
	switch plan.GetPurpose() {
	case forPipeline, forDelegation:
		parent.phase, parent.report = delegated, nil
	case forConflict:
		parent.helper, parent.merge.conflicts = b.nodes[0], nil
	case forRepair:
		parent.helper, parent.refused = b.nodes[0], nil
		p.setBack(parent)
	}
	b.release()
}

func (p *Pipeline) setBack(n *node) {
	n.rounds++
	p.setbacks++
}

// release starts the handoffs whose turn has come and drops those whose turn never will. Once all are settled,
// their parent begins to merge.
func (b *batch) release() {
	for changed := true; changed; {
		changed = false
		for _, n := range b.nodes {
			switch {
			case n.phase != pending:
			case slices.ContainsFunc(n.after, func(before *node) bool { return before.phase == failed || before.phase == dropped }):
				n.phase, changed = dropped, true
			case !slices.ContainsFunc(n.after, func(before *node) bool { return before.phase != accepted }):
				n.phase, n.merge, n.due = preparing, &merging{batch: b, queue: b.inOrder(ends(n.after))}, &dueTurn{}
			}
		}
	}
	parent := b.nodes[0].parent
	if b == parent.delegation() && !slices.ContainsFunc(b.nodes, func(n *node) bool { return !n.settled() }) {
		parent.phase, parent.merge = verifying, &merging{batch: b, queue: ends(b.in(accepted))}
	}
}

func (b *batch) inOrder(nodes []*node) []*node {
	return slices.DeleteFunc(slices.Clone(b.nodes), func(n *node) bool { return !slices.Contains(nodes, n) })
}

func (b *batch) in(wanted phase) []*node {
	return slices.DeleteFunc(slices.Clone(b.nodes), func(n *node) bool { return n.phase != wanted })
}

func (p *Pipeline) applyRequest(eventID string, assignment *harnessv1.Assignment, at time.Time) {
	n, s := p.byID[assignment.GetHandoffId()], p.sessionNamed(assignment.GetSession())
	if s == nil {
		s = &session{name: assignment.GetSession()}
		p.sessions = append(p.sessions, s)
	}
	if n.phase == preparing {
		n.input = n.files
	}
	if !n.due.again && (n.writes() || !n.judges() && p.anyWriter() == "") {
		p.unheard = nil
	}
	n.phase, n.session, n.eventID = working, s, eventID
	n.due, n.report, n.merge, n.repaired = nil, nil, nil, nil
	n.expires = time.Time{}
	if timeout := n.timeout(); timeout > 0 {
		n.expires = at.Add(timeout)
	}
	if !s.active {
		s.clockOffset = p.clock - s.end.GetSeconds()
	}
	s.node, s.last, s.active = n, assignment, true
	s.spans = append(s.spans, Span{Session: s.name, Agent: n.agent.GetName(), Issue: assignment.GetIssue(), Begin: at})
	delete(p.waits, s.name)
}

func (n *node) timeout() time.Duration {
	// Validated with the rest of the contract; an empty one is none.
	timeout, _ := time.ParseDuration(n.contract.GetTimeout())
	return timeout
}

func (p *Pipeline) applyReport(report *harnessv1.HandoffReport, at time.Time) {
	s, end := p.sessionNamed(report.GetSession()), report.GetEnd()
	p.setbacks += end.GetRetries() - s.end.GetRetries()
	s.end = end
	p.clock, p.lastStep = max(p.clock, s.clockOffset+end.GetSeconds()), max(p.lastStep, end.GetLastStep())
	if end.GetIssue() != s.last.GetIssue() {
		return
	}
	span := &s.spans[len(s.spans)-1]
	s.active, span.End, span.Failure = false, at, end.GetFailure()
	delete(p.waits, s.name)
	n := s.node
	if n.session != s || n.phase != working {
		return
	}
	n.expires = time.Time{}
	switch outcome := end.GetOutcome(); {
	case outcome == harnessv1.Outcome_OUTCOME_HALTED || outcome == harnessv1.Outcome_OUTCOME_EXHAUSTED:
		n.due = &dueTurn{again: true, needs: end.GetMeter()}
	case outcome != harnessv1.Outcome_OUTCOME_FAILED && end.GetSteeringSeen() < s.steered:
		// The session finished before a person's message reached it.
		n.due, s.steered = &dueTurn{again: true}, end.GetSteeringSeen()
	default:
		n.takeReport(end)
	}
}

func (n *node) takeReport(end *harnessv1.SessionEnd) {
	n.report, n.summary = end, cmp.Or(end.GetSummary(), n.summary)
	if end.GetSummary() != "" {
		n.account = union(n.account, []string{end.GetSummary()})
	}
	outcome := end.GetOutcome()
	if n.writes() && (outcome == harnessv1.Outcome_OUTCOME_DONE || outcome == harnessv1.Outcome_OUTCOME_DELEGATED) {
		n.files, n.combined = end.GetSnapshot(), false
	}
	if outcome == harnessv1.Outcome_OUTCOME_APPROVED || outcome == harnessv1.Outcome_OUTCOME_DONE && (n.writes() || n.failure == nil) {
		n.phase, n.report, n.failure = verifying, nil, nil
	}
}

func (p *Pipeline) applyVerify(n *node, verify *harnessv1.HandoffVerify) {
	verification := verify.GetVerification()
	p.judged = verification
	for _, check := range verification.GetChecks() {
		p.clock += check.GetDuration().AsDuration().Seconds()
	}
	if !verification.GetPassed() {
		n.refused = verification
		p.askedAboutNoChange = p.askedAboutNoChange || isNoChange(verification)
		return
	}
	demands := p.demandsOn(n)
	demands.Whole = demands.Whole && verification.GetProof() != nil // A journal may be older than verdicts.
	p.verified = append(p.verified, &passed{files: n.files, demands: demands, verification: verification, patch: verify.GetPatch()})
}

func (p *Pipeline) applyRework(n *node, rework *harnessv1.HandoffRework) {
	// Looking again at a repair is part of the round that the repair began.
	if !n.judges() || n.repaired == nil {
		p.setBack(n)
	}
	if b := n.delegation(); b != nil && n.phase == verifying {
		if failures := b.in(failed); len(failures) > 0 {
			n.failure = failures[0].failure
		}
		if n.helper != nil && n.helper.phase == failed {
			// Rolled back: none of the batch's work is in the files any more.
			n.failure = n.helper.failure
			for _, child := range b.in(accepted) {
				child.phase = dropped
			}
		}
		b.reported = true
	}
	if rework.Snapshot != nil {
		n.files = rework.GetSnapshot()
	}
	n.phase, n.report, n.refused, n.merge, n.helper = working, nil, nil, nil, nil
	n.due = &dueTurn{evidence: rework.GetEvidence(), snapshot: rework.Snapshot}
}

func (p *Pipeline) applyDone(n *node, done *harnessv1.HandoffDone) {
	n.phase, n.files, n.failure, n.order = accepted, done.GetSnapshot(), done.GetFailure(), p.acceptances
	p.acceptances++
	n.due, n.expires = nil, time.Time{}
	if n.failure != nil {
		n.phase = failed
		for _, below := range p.nodes {
			if below.within(n) && !below.settled() {
				below.phase, below.expires = dropped, time.Time{}
			}
		}
	}
	switch {
	case n == p.root:
	case n.parent.helper != n:
		n.batch.release()
	case n.phase == accepted:
		n.parent.files, n.parent.helper, n.parent.repaired = n.files, nil, n
		n.parent.combined = n.parent.combined && !n.writes()
	}
}

func (p *Pipeline) applyTimeout(n *node, timeout *harnessv1.HandoffTimeout) {
	p.setbacks++
	n.timeouts++
	delete(p.waits, n.session.name)
	n.session, n.expires = nil, time.Time{}
	if timeout.GetNextAgent() == "" {
		n.report = &harnessv1.SessionEnd{Outcome: harnessv1.Outcome_OUTCOME_FAILED, Failure: n.timedOut()}
		return
	}
	n.agent, n.due = p.plan().GetAgents()[timeout.GetNextAgent()], &dueTurn{}
}

func (p *Pipeline) applySteer(said *harnessv1.Steering) {
	listeners := p.listeners(said)
	for _, s := range listeners {
		s.steered++
	}
	if said.GetModel() != "" && said.GetSession() == "" {
		p.model = said.GetModel()
	}
	if said.GetText() == "" || said.GetMode() == harnessv1.SteeringMode_STEERING_MODE_COMPACT {
		return
	}
	p.said = append(p.said, said.GetText())
	if len(listeners) == 0 {
		p.unheard = append(p.unheard, said.GetText())
	}
}

// applyResume makes every open handoff due again and gives back the rounds that it has used.
func (p *Pipeline) applyResume(resume *harnessv1.TaskResume, at time.Time) {
	stoppedBy := cmp.Or(p.Ended.GetFailure(), p.halt.GetFailure()).GetReason()
	renews := resume.GetFork() != nil || strings.HasPrefix(stoppedBy, "quota_")
	p.Ended, p.halt = nil, nil
	p.limits, p.model = overlaid(p.limits, resume.GetLimits()), cmp.Or(resume.GetModel(), p.model)
	if resume.GetFork() != nil || !p.deadline.After(at) {
		p.deadline = time.Time{}
	}
	if resume.GetFork() != nil {
		p.submitted, p.pushed = at, nil
	}
	for _, s := range p.sessions {
		if renews {
			s.baseline = s.end
		}
		if resume.GetFork() != nil {
			s.spans = nil
			s.active = s.active && s.node.session == s && s.node.phase == working
		}
	}
	for _, n := range p.byID {
		n.rounds, n.timeouts = 0, 0
		switch outcome := n.report.GetOutcome(); {
		case n.phase != working || n.due != nil:
		case n.session == nil:
			n.report, n.due = nil, &dueTurn{}
		case n.report == nil || outcome == harnessv1.Outcome_OUTCOME_FAILED:
			n.report, n.due = nil, &dueTurn{again: true}
		case outcome == harnessv1.Outcome_OUTCOME_DECLINED || outcome == harnessv1.Outcome_OUTCOME_DONE:
			n.report, n.due = nil, &dueTurn{evidence: "The user has resumed the task and asks you to try again."}
		}
	}
}
