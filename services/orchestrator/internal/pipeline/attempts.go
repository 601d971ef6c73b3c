package pipeline

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/config"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/meter"
)

// Several attempts are a race. Its handoff takes the place of all the pipeline's stages but the closing reviews:
//
//	attempts
//	  attempt-1    a copy of those stages, verified as a whole result
//	  attempt-2
//	  judge
//	review         sees only the winner

const (
	forAttempts = "attempts"
	forJudge    = "judge"

	// allOtherSessions has the ledger hold a call that might repeat one of any other session, even one that starts later.
	allOtherSessions = "*"
	// stoppedReason is that of an attempt which did nothing wrong.
	stoppedReason = "attempt_stopped"
	// attemptsShare is how much of the task's budget the attempts may use once one has a result. The rest is for
	// choosing and reviewing.
	attemptsShare = 0.85
)

// race is the zero value in a task with one attempt.
type race struct {
	node       *node
	attempts   []*attempt
	comparison *harnessv1.AttemptsCompare
	judge      *node
	choice     *harnessv1.AttemptsChoose
}

type attempt struct {
	*node
	number  int32
	planned *harnessv1.PlannedAttempt
	// result is nil until its files have passed.
	result *harnessv1.Verification
	// sessions are copies once the race is decided, since the winner's coder may go on to work that is not the attempt's.
	sessions []*session
	// missed holds people's messages that came while none of its agents that could act on them was at work.
	missed []string
}

func (r *race) winner() *attempt {
	if r.choice == nil {
		return nil
	}
	return r.attempts[r.choice.GetWinner()-1]
}

// attemptOf returns the attempt that a handoff is part of, or nil.
func (r *race) attemptOf(n *node) *attempt {
	for _, a := range r.attempts {
		if n.within(a.node) {
			return a
		}
	}
	return nil
}

func (r *race) open() []*attempt {
	return filter(r.attempts, func(a *attempt) bool { return !a.settled() })
}

func (r *race) finished() []*attempt {
	return filter(r.attempts, func(a *attempt) bool { return is[accepted](a.node) })
}

// rivals reports whether a session's work is in another attempt than the one that a handoff builds on.
func (r *race) rivals(s *session, n *node) bool {
	theirs := r.attemptOf(s.node)
	return theirs != nil && theirs != cmp.Or(r.attemptOf(n), r.winner())
}

func (n *node) isAttempt() bool { return n.batch != nil && n.batch.plan.GetPurpose() == forAttempts }

// inParentsFiles reports whether a handoff's work becomes part of its parent's once it is accepted.
func (n *node) inParentsFiles() bool {
	return n.won || !n.isAttempt() && n.batch.plan.GetPurpose() != forJudge
}

// agentNamed returns the definition of an agent that works under a handoff. After a race, the coder is the winner's.
func (p *Pipeline) agentNamed(parent *node, name string) *harnessv1.Agent {
	if name == config.JudgeKey {
		return p.judgeAgent()
	}
	if a := cmp.Or(p.race.attemptOf(parent), p.race.winner()); a != nil {
		if coder := p.plan().GetAgents()[a.planned.GetAgent()]; name == p.plan().GetCoder() || name == coder.GetName() {
			return coder
		}
	}
	return p.plan().GetAgents()[name]
}

// firstStages returns the handoffs that a task begins with.
func (p *Pipeline) firstStages() []*harnessv1.Handoff {
	if len(p.plan().GetAttempts()) < 2 {
		return p.plan().GetStages()
	}
	_, closing := p.splitStages()
	isClosing := func(id string) bool {
		return slices.ContainsFunc(closing, func(stage *harnessv1.Handoff) bool { return stage.GetId() == id })
	}
	stages := []*harnessv1.Handoff{{Id: forAttempts}}
	for isClosing(stages[0].Id) {
		stages[0].Id += "_"
	}
	for _, stage := range closing {
		stage = proto.CloneOf(stage)
		stage.After = append(filter(stage.After, isClosing), stages[0].Id)
		stages = append(stages, stage)
	}
	return stages
}

// splitStages parts the stages that each attempt runs from the reviews and approvals that no other work waits for.
func (p *Pipeline) splitStages() (each, closing []*harnessv1.Handoff) {
	all := p.plan().GetStages()
	var closes func(stage *harnessv1.Handoff) bool
	known := map[string]bool{}
	closes = func(stage *harnessv1.Handoff) bool {
		if _, seen := known[stage.GetId()]; !seen {
			as := &node{agent: p.plan().GetAgents()[stage.GetTo()]}
			onlyJudges := as.judges() && !as.mayChange()
			known[stage.GetId()] = onlyJudges && !slices.ContainsFunc(all, func(later *harnessv1.Handoff) bool {
				return slices.Contains(later.GetAfter(), stage.GetId()) && !closes(later)
			})
		}
		return known[stage.GetId()]
	}
	return filter(all, func(stage *harnessv1.Handoff) bool { return !closes(stage) }), filter(all, closes)
}

// startGroup adds the handoffs of the race, or of one attempt.
func (p *Pipeline) startGroup(n *node) {
	plan := &harnessv1.HandoffPlan{Parent: n.id, Purpose: forAttempts, Snapshot: n.files}
	if n.isAttempt() {
		plan.Purpose = forPipeline
		plan.Handoffs, _ = p.splitStages()
	} else {
		for i := range p.plan().GetAttempts() {
			plan.Handoffs = append(plan.Handoffs, &harnessv1.Handoff{Id: fmt.Sprint("attempt-", i+1)})
		}
	}
	p.emitFor(n, plan)
}

// failFrom deals with a failure that no agent can put right. It ends the task, unless it only ends one attempt or the judge.
// The last attempt is left open like any task's work, so that a resume goes on with it.
func (p *Pipeline) failFrom(n *node, failure *harnessv1.Failure) {
	a := p.race.attemptOf(n)
	switch {
	case n == p.race.judge:
		p.emitFor(n, &harnessv1.HandoffDone{HandoffId: n.id, Snapshot: n.files, Failure: failure})
	case a != nil && len(p.race.open())+len(p.race.finished()) > 1:
		p.endAttempt(a, failure)
	default:
		p.Fail(failure)
	}
}

func (p *Pipeline) endAttempt(a *attempt, failure *harnessv1.Failure) {
	p.haltActive(a.sessions, &harnessv1.SessionHalt{Abort: true})
	p.emitFor(a.node, &harnessv1.HandoffDone{HandoffId: a.id, Snapshot: a.newestFiles(), Failure: failure})
}

// newestFiles are those that the attempt's newest writer last reported.
func (a *attempt) newestFiles() string {
	for _, s := range slices.Backward(a.sessions) {
		if s.node.writes() && s.end.GetSnapshot() != "" {
			return s.end.GetSnapshot()
		}
	}
	return a.files
}

// budget is what the attempts may spend together.
func (r *race) budget(task *harnessv1.Limits) meter.Ceilings {
	ceilings := meter.Ceilings{}
	if len(r.finished()) == 0 || len(r.open()) == 0 {
		return ceilings
	}
	for _, name := range []string{meter.Tokens, meter.Cost, meter.Steps} {
		if limit, limited := meter.Of(task).Get(name); limited {
			ceilings[name] = limit * attemptsShare
		}
	}
	return ceilings
}

// outOfTaskBudget ends the task, unless the race has a result to go on with.
func (p *Pipeline) outOfTaskBudget(n *node, failure *harnessv1.Failure) {
	switch a := p.race.attemptOf(n); {
	case n == p.race.judge:
		p.failFrom(n, machine.Resource(failure.GetReason(), "The task's budget had run out."))
	case a != nil && len(p.race.finished()) > 0:
		p.endAttempt(a, machine.Resource(stoppedReason, "The task's budget ran low, and another attempt had a result."))
	default:
		p.Fail(failure)
	}
}

// noteBatch notes the race's own handoffs.
func (p *Pipeline) noteBatch(parent *node, b *batch) {
	switch b.plan.GetPurpose() {
	case forAttempts:
		p.race.node = parent
		for i, n := range b.nodes {
			p.race.attempts = append(p.race.attempts, &attempt{node: n, number: int32(i + 1), planned: p.plan().GetAttempts()[i]})
		}
	case forJudge:
		p.race.judge = b.nodes[0]
	}
	if a := p.race.attemptOf(parent); a != nil {
		for _, n := range b.nodes {
			n.handoff = p.withRefsInto(a, n.handoff)
		}
	}
}

// withRefsInto points a handoff's references at one attempt's handoffs, since rivals' handoffs may have taken their ids.
func (p *Pipeline) withRefsInto(a *attempt, handoff *harnessv1.Handoff) *harnessv1.Handoff {
	handoff = proto.CloneOf(handoff)
	for i, ref := range handoff.GetContextRefs() {
		at := slices.IndexFunc(p.nodes, func(n *node) bool { return n.within(a.node) && n.handoff.GetId() == ref })
		if at >= 0 {
			handoff.ContextRefs[i] = p.nodes[at].id
		}
	}
	return handoff
}

// noteMessage remembers a person's message for each attempt that was not listening.
func (p *Pipeline) noteMessage(said *harnessv1.Steering, listeners []string) {
	if p.race.choice != nil || said.GetSession() != "" {
		return
	}
	for _, a := range p.race.attempts {
		canAct := func(s *session) bool { return s.node.mayChange() && slices.Contains(listeners, s.name) }
		if !slices.ContainsFunc(a.sessions, canAct) {
			a.missed = append(a.missed, said.GetText())
		}
	}
}

func (r *race) noteNewSession(s *session, n *node) {
	a := r.attemptOf(n)
	if a == nil {
		return
	}
	a.sessions = append(a.sessions, s)
	if n.writes() {
		a.missed = nil // Its brief has every message so far.
	}
}

func (p *Pipeline) applyChoice(choice *harnessv1.AttemptsChoose) {
	p.race.choice = choice
	for _, a := range p.race.attempts {
		for i, s := range a.sessions {
			a.sessions[i] = new(*s)
		}
	}
	winner := p.race.winner()
	winner.won, p.race.node.files, p.unread = true, winner.files, union(p.unread, winner.missed)
}
