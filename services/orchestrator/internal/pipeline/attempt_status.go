package pipeline

import (
	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/meter"
)

// coder returns who writes the task's result, once that is known.
func (p *Pipeline) coder() *harnessv1.Coder {
	if planned := p.plan().GetAttempts(); len(planned) == 1 {
		return planned[0].GetCoder()
	}
	if winner := p.race.winner(); winner != nil {
		return winner.planned.GetCoder()
	}
	return nil
}

func (p *Pipeline) attemptStatuses() (statuses []*harnessv1.Attempt) {
	for _, a := range p.race.attempts {
		statuses = append(statuses, p.attemptStatus(a))
	}
	return statuses
}

func (p *Pipeline) attemptStatus(a *attempt) *harnessv1.Attempt {
	status := &harnessv1.Attempt{Number: a.number, Coder: a.planned.GetCoder(), HandoffId: a.id, Snapshot: a.newestFiles(), Usage: &harnessv1.Usage{}}
	status.State, status.Reason = p.attemptState(a)
	for _, s := range a.sessions {
		end := s.end
		status.Sessions, status.Seconds = append(status.Sessions, s.name), status.Seconds+end.GetSeconds()
		meter.Add(status.Usage, end.GetUsage())
		if s.node.writes() && end.GetSummary() != "" {
			status.Summary = machine.Clip(end.GetSummary(), statusBytes)
		}
	}
	if result := a.result; result != nil {
		status.Snapshot, status.Verified, status.Verdict = a.files, a.isVerified(), result.GetProof().GetSummary()
		status.TestsPassing, status.Size = result.GetSuite().GetPassing(), sizeOf(result)
	}
	for _, candidate := range p.race.comparison.GetCandidates() {
		if status.Size != nil && candidate.GetSnapshot() == a.files {
			status.CrossTests = crossTestsOn(p.race.comparison, candidate.GetNumber())
		}
	}
	return status
}

// crossTestsOn names only a few failures, which keeps a task small enough to list.
func crossTestsOn(comparison *harnessv1.AttemptsCompare, code int32) (found []*harnessv1.CrossTest) {
	const named = 3
	for _, cross := range comparison.GetCrossTests() {
		if cross.GetCodeOf() == code {
			cross = proto.CloneOf(cross)
			cross.Failing = cross.Failing[:min(len(cross.Failing), named)]
			found = append(found, cross)
		}
	}
	return found
}

func (p *Pipeline) attemptState(a *attempt) (state harnessv1.AttemptState, reason string) {
	reason, decided := p.race.choice.GetReasons()[a.number]
	switch failure := a.failure(); {
	case a.won:
		return harnessv1.AttemptState_ATTEMPT_STATE_WON, reason
	case decided:
		return harnessv1.AttemptState_ATTEMPT_STATE_LOST, reason
	case failure.GetReason() == stoppedReason:
		return harnessv1.AttemptState_ATTEMPT_STATE_STOPPED, failure.GetMessage()
	case failure != nil:
		return harnessv1.AttemptState_ATTEMPT_STATE_FAILED, machine.Clip(failure.GetMessage(), statusBytes)
	case is[accepted](a.node):
		return harnessv1.AttemptState_ATTEMPT_STATE_FINISHED, ""
	case p.Ended.GetFailure() != nil:
		return harnessv1.AttemptState_ATTEMPT_STATE_FAILED, machine.Clip(p.Ended.GetFailure().GetMessage(), statusBytes)
	case p.Finished():
		return harnessv1.AttemptState_ATTEMPT_STATE_STOPPED, ""
	}
	return harnessv1.AttemptState_ATTEMPT_STATE_RUNNING, ""
}

func sizeOf(v *harnessv1.Verification) *harnessv1.ChangeTotals {
	omitted := v.GetOmittedChanges()
	size := &harnessv1.ChangeTotals{Files: omitted.GetFiles(), LinesAdded: omitted.GetLinesAdded(), LinesRemoved: omitted.GetLinesRemoved()}
	for _, change := range v.GetChanges() {
		size.Files, size.LinesAdded, size.LinesRemoved = size.Files+1, size.LinesAdded+change.GetLinesAdded(), size.LinesRemoved+change.GetLinesRemoved()
	}
	return size
}
