package pipeline

import (
	"slices"
	"time"

	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

// Receive takes one letter from the inbox.
func (p *Pipeline) Receive(mail *mailv1.Mail) {
	switch body := mail.GetBody().(type) {
	case *mailv1.Mail_Submit:
		p.emit(&harnessv1.TaskSubmit{Spec: body.Submit})
	case *mailv1.Mail_HaltTask:
		p.stop(body.HaltTask)
	case *mailv1.Mail_Resume:
		resting := p.Ended != nil && p.Ended.GetState() != harnessv1.TaskState_TASK_STATE_SUCCEEDED
		if resting || p.halt != nil || body.Resume.GetFork() != nil {
			p.emit(body.Resume)
		}
	case *mailv1.Mail_Revise:
		p.keepBranch(body.Revise.GetBranch())
		p.emit(body.Revise)
	case *mailv1.Mail_Steer:
		p.steer(mail)
	case *mailv1.Mail_Decide:
		p.decide(mail)
	case *mailv1.Mail_Waits:
		if s := p.sessionNamed(body.Waits.GetSession()); s != nil && s.active && s.node.session == s {
			p.emitFor(s.node, body.Waits)
		}
	case *mailv1.Mail_Report:
		if s := p.sessionNamed(body.Report.GetSession()); s != nil {
			p.emitFor(s.node, body.Report)
		}
	}
}

func (p *Pipeline) steer(mail *mailv1.Mail) {
	said := mail.GetSteer()
	routing, canAct := p.routeSteering(said), false
	for _, name := range routing.GetListeners() {
		n := p.sessionNamed(name).node
		p.Send(name, n.agent.GetName(), mail)
		canAct = canAct || n.mayChange()
	}
	// A reviewer cannot do what a message asks, so a coder gets it too, unless a person chose that session.
	if !canAct && p.anyWriter() != "" && (said.GetSession() == "" || said.GetInstruction()) {
		routing.Unread = true
	}
	p.emitEvent(&harnessv1.Event{Payload: &harnessv1.Event_TaskSteer{TaskSteer: said}, Routing: routing})
}

func (p *Pipeline) decide(mail *mailv1.Mail) {
	for _, s := range p.sessions {
		if slices.ContainsFunc(p.waits[s.name], func(w *harnessv1.Wait) bool { return w.GetId() == mail.GetDecide().GetWaitId() }) {
			p.Send(s.name, s.node.agent.GetName(), mail)
			p.emitFor(s.node, mail.GetDecide())
		}
	}
}

// Fail stops the task. A resume takes it up where it was.
func (p *Pipeline) Fail(failure *harnessv1.Failure) {
	p.stop(&harnessv1.TaskHalt{State: harnessv1.TaskState_TASK_STATE_FAILED, Failure: failure})
}

func (p *Pipeline) stop(halt *harnessv1.TaskHalt) {
	const paused = harnessv1.TaskState_TASK_STATE_PAUSED
	// A pause gives way to anything firmer; nothing else does.
	already := p.halt.GetState()
	if p.Ended != nil {
		already = p.Ended.GetState()
	}
	if already != harnessv1.TaskState_TASK_STATE_UNSPECIFIED && (already != paused || halt.GetState() == paused) {
		return
	}
	p.emit(halt)
	p.haltActive(p.sessions, &harnessv1.SessionHalt{Abort: halt.GetState() != paused})
}

func (p *Pipeline) haltActive(sessions []*session, halt *harnessv1.SessionHalt) {
	for _, s := range sessions {
		if s.active {
			p.Send(s.name, s.node.agent.GetName(), &mailv1.Mail{Body: &mailv1.Mail_HaltSession{HaltSession: halt}})
		}
	}
}

// Prepared answers Prepare. baseline holds the checks that ended while they were tried, and may be nil.
func (p *Pipeline) Prepared(start *harnessv1.TaskStart, baseline *harnessv1.Baseline) {
	p.Keep(start.GetBaseSnapshot())
	p.emit(start)
	if baseline != nil {
		p.BaselineRan(baseline)
	}
}

// Merged answers Merge.
func (p *Pipeline) Merged(merge Merge, snapshot string, conflicts []string) {
	n := p.byID[merge.Handoff]
	p.Keep(snapshot)
	p.emitFor(n, &harnessv1.HandoffMerge{HandoffId: n.id, Merged: n.state.(merging).queue[0].id, Snapshot: snapshot, Conflicts: conflicts})
}

// Verified answers Verify.
func (p *Pipeline) Verified(verify Verify, verification *harnessv1.Verification, patch string) {
	n := p.byID[verify.Handoff]
	refuse := func(why string) {
		verification.Passed, verification.Proof = false, nil
		verification.Violations = append(verification.Violations, why)
	}
	suite := verification.GetSuite()
	if p.Spec.GetRequireChecks() && len(p.checks()) == 0 && suite.GetPassed() && suite.GetPassing()+int32(len(suite.GetAlreadyFailing())) == 0 {
		refuse("the task requires a check, and `" + suite.GetCommand() + "` runs no test")
	}
	checked := len(verify.Commands) > 0 || verify.Suite != ""
	if verify.Whole && checked && verification.GetPassed() && len(verification.GetChanges()) == 0 && p.mayAskAboutNoChange(n) {
		refuse(noChange)
	}
	p.Keep(verification.GetSnapshot())
	p.emitFor(n, &harnessv1.HandoffVerify{HandoffId: n.id, Verification: verification, Patch: patch})
}

// Pushed answers Push.
func (p *Pipeline) Pushed(push *harnessv1.TaskPush) { p.emit(push) }

// BranchMoved answers the Push of a follow-up that someone else pushed before. Its result is merged with theirs,
// and verified again.
func (p *Pipeline) BranchMoved(push Push) {
	p.begin(&harnessv1.RevisionBegin{Number: p.revision.GetNumber(), Unpushed: push.Revisions[len(push.Revisions)-1]})
}

// LostExecutor takes the news that executors died under an effect, and says how long to leave it. jitter is from 0 to 1.
func (p *Pipeline) LostExecutor(cause *harnessv1.Failure, jitter float64) time.Duration {
	p.emit(&harnessv1.ErrorRaised{Failure: cause, Attempt: int32(p.losses + 1)})
	delay, loop := machine.AfterCrashes("executor", p.losses, jitter)
	if loop != nil {
		p.Fail(loop)
	}
	return delay
}

// Starved takes the news that effects cannot run for want of an executor or, with an empty reason, that they can.
func (p *Pipeline) Starved(why string) {
	waits := &harnessv1.TaskWaits{Session: machine.Pipeline}
	if why != "" {
		waits.Waits = []*harnessv1.Wait{{Id: machine.Pipeline, Kind: harnessv1.WaitKind_WAIT_KIND_EXECUTOR, Message: why}}
	}
	if len(p.waits[machine.Pipeline]) != len(waits.GetWaits()) {
		p.emit(waits)
	}
}
