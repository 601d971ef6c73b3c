package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	toStart            = harnessv1.TransitionKind_TRANSITION_KIND_START
	toCollect          = harnessv1.TransitionKind_TRANSITION_KIND_COLLECT
	toVerify           = harnessv1.TransitionKind_TRANSITION_KIND_VERIFY
	toReport           = harnessv1.TransitionKind_TRANSITION_KIND_REPORT
	toResend           = harnessv1.TransitionKind_TRANSITION_KIND_RESEND
	toResendForMessage = harnessv1.TransitionKind_TRANSITION_KIND_RESEND_FOR_MESSAGE
	toRetry            = harnessv1.TransitionKind_TRANSITION_KIND_RETRY
	toDrop             = harnessv1.TransitionKind_TRANSITION_KIND_DROP
)

// route decides what follows from an event that is about to be recorded. It changes nothing, and returns nil for the
// kinds of event that leave nothing to decide.
//
// The first release recorded no routing, so Apply calls this for its events too. TestReleasedJournalsReplayAsTheyDid
// fails if a change here alters their meaning. A new rule belongs with the code that emits the event, as in steer.
func (p *Pipeline) route(event *harnessv1.Event) *harnessv1.Routing {
	switch e := event.GetPayload().(type) {
	case *harnessv1.Event_TaskResume:
		return p.routeResume(e.TaskResume, event)
	case *harnessv1.Event_TaskSteer:
		return p.routeSteering(e.TaskSteer)
	case *harnessv1.Event_HandoffPlan:
		return p.routePlan(e.HandoffPlan.GetHandoffs())
	case *harnessv1.Event_HandoffRequest:
		n := p.byID[e.HandoffRequest.GetHandoffId()]
		return &harnessv1.Routing{ReadsMessages: !is[interrupted](n) && (n.writes() || !n.judges() && p.anyWriter() == "")}
	case *harnessv1.Event_HandoffReport:
		return &harnessv1.Routing{Transitions: p.sessionNamed(e.HandoffReport.GetSession()).routeReport(e.HandoffReport.GetEnd())}
	case *harnessv1.Event_HandoffVerify:
		if verification := e.HandoffVerify.GetVerification(); verification.GetPassed() {
			passed := p.requirementsOf(p.byID[e.HandoffVerify.GetHandoffId()])
			passed.Whole = passed.GetWhole() && verification.GetProof() != nil // A journal may be older than verdicts.
			return &harnessv1.Routing{Passed: passed}
		}
	case *harnessv1.Event_HandoffRework:
		return p.byID[e.HandoffRework.GetHandoffId()].routeRework()
	case *harnessv1.Event_HandoffDone:
		return &harnessv1.Routing{Transitions: p.routeDone(p.byID[e.HandoffDone.GetHandoffId()], e.HandoffDone.GetFailure() == nil)}
	}
	return nil
}

func (n *node) move(kind harnessv1.TransitionKind, merge ...*node) *harnessv1.Transition {
	transition := &harnessv1.Transition{HandoffId: n.id, Kind: kind}
	for _, result := range merge {
		transition.Merge = append(transition.Merge, result.id)
	}
	return transition
}

// routePlan gives each new handoff an id that is free in the task, and starts those that wait for none of the others.
func (p *Pipeline) routePlan(handoffs []*harnessv1.Handoff) *harnessv1.Routing {
	routing := &harnessv1.Routing{}
	for _, handoff := range handoffs {
		id := handoff.GetId()
		for n := 2; p.byID[id] != nil || slices.Contains(routing.HandoffIds, id); n++ {
			id = fmt.Sprintf("%s-%d", handoff.GetId(), n)
		}
		routing.HandoffIds = append(routing.HandoffIds, id)
		if !slices.ContainsFunc(handoffs, func(other *harnessv1.Handoff) bool { return slices.Contains(handoff.GetAfter(), other.GetId()) }) {
			routing.Transitions = append(routing.Transitions, &harnessv1.Transition{HandoffId: id, Kind: toStart})
		}
	}
	return routing
}

// routeReport ignores a report on any assignment but the one that the handoff is waiting for.
func (s *session) routeReport(end *harnessv1.SessionEnd) []*harnessv1.Transition {
	n, outcome := s.node, end.GetOutcome()
	if end.GetDispatch() != s.last.GetDispatch() || n.session != s || !is[running](n) && !is[interrupted](n) {
		return nil
	}
	done := outcome == harnessv1.Outcome_OUTCOME_DONE
	transition := n.move(toReport)
	switch {
	case outcome == harnessv1.Outcome_OUTCOME_HALTED || outcome == harnessv1.Outcome_OUTCOME_EXHAUSTED:
		transition.Kind = toResend
	case outcome != harnessv1.Outcome_OUTCOME_FAILED && end.GetSteeringSeen() < s.steered:
		transition.Kind = toResendForMessage
	case outcome == harnessv1.Outcome_OUTCOME_APPROVED || done && (n.writes() || n.childFailure == nil):
		transition.Kind, transition.TakesFiles = toVerify, done && n.writes()
	default:
		transition.TakesFiles = outcome == harnessv1.Outcome_OUTCOME_DELEGATED && n.writes()
	}
	return []*harnessv1.Transition{transition}
}

func (n *node) routeRework() *harnessv1.Routing {
	// Looking again at a repair is part of the round that the repair began.
	routing := &harnessv1.Routing{CountsRound: !n.judges() || n.repaired == nil}
	if n.failedHelper() != nil && n.state.phase() == phaseVerifying && n.delegation() != nil {
		// The files are rolled back, so none of the batch's work is in them any more.
		for _, child := range filter(n.delegation().nodes, is[accepted]) {
			routing.Transitions = append(routing.Transitions, child.move(toDrop))
		}
	}
	return routing
}

// routeDone starts the siblings that waited for a handoff, or drops them and the handoffs under it if it failed.
// Once all of a delegation are settled, their parent merges their results.
func (p *Pipeline) routeDone(done *node, succeeded bool) (transitions []*harnessv1.Transition) {
	goesDownWith := func(n *node) bool { return !succeeded && (n.within(done) || slices.Contains(n.upstream(), done)) }
	hasResult := func(n *node) bool { return is[accepted](n) || n == done && succeeded }
	for _, n := range p.nodes {
		switch {
		case n == done || n.settled():
		case goesDownWith(n):
			transitions = append(transitions, n.move(toDrop))
		case n.batch == done.batch && is[pending](n) && len(filter(n.after, hasResult)) == len(n.after):
			results := ends(n.after)
			inOrder := filter(n.batch.nodes, func(sibling *node) bool { return slices.Contains(results, sibling) })
			transitions = append(transitions, n.move(toStart, inOrder...))
		}
	}
	open := func(n *node) bool { return n != done && !n.settled() && !goesDownWith(n) }
	if done != p.root && done.batch == done.parent.delegation() && !slices.ContainsFunc(done.batch.nodes, open) {
		transitions = append(transitions, done.parent.move(toCollect, ends(filter(done.batch.nodes, hasResult))...))
	}
	return transitions
}

// routeSteering picks the sessions that a person's message goes to: those with an open turn, paused ones included.
func (p *Pipeline) routeSteering(said *harnessv1.Steering) *harnessv1.Routing {
	routing := &harnessv1.Routing{}
	for _, s := range p.sessions {
		n := s.node
		open := s.hasTurn() && (s.active || is[interrupted](n) || n.report().GetOutcome() == harnessv1.Outcome_OUTCOME_FAILED)
		// A follow-up is more work, which a planner or a reviewer cannot do.
		concerned := said.GetSession() == s.name || said.GetSession() == "" && (n.writes() || said.GetMode() != harnessv1.SteeringMode_STEERING_MODE_FOLLOW_UP)
		if open && concerned && n.agent.GetRuntime() != "person" {
			routing.Listeners = append(routing.Listeners, s.name)
		}
	}
	routing.Unread = len(routing.GetListeners()) == 0
	return routing
}

// routeResume gives every handoff that had stopped in or after a turn another try.
func (p *Pipeline) routeResume(resume *harnessv1.TaskResume, event *harnessv1.Event) *harnessv1.Routing {
	stoppedBy := cmp.Or(p.Ended.GetFailure(), p.halt.GetFailure()).GetReason()
	routing := &harnessv1.Routing{
		RenewsBudgets: resume.GetFork() != nil || strings.HasPrefix(stoppedBy, "quota_"),
		LiftsDeadline: resume.GetFork() != nil || !p.deadline.After(event.GetTime().AsTime()),
	}
	for _, n := range p.nodes {
		transition := n.move(toRetry)
		switch outcome := n.report().GetOutcome(); {
		case is[reported](n) && n.session == nil: // It timed out.
		case is[running](n) || outcome == harnessv1.Outcome_OUTCOME_FAILED:
			transition.Kind = toResend
		case outcome == harnessv1.Outcome_OUTCOME_DECLINED || outcome == harnessv1.Outcome_OUTCOME_DONE:
			transition.Message = "The user has resumed the task and asks you to try again."
		default:
			continue
		}
		routing.Transitions = append(routing.Transitions, transition)
	}
	return routing
}
