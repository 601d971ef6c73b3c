package session

import (
	"fmt"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

// brokenBeforeEscalation is how many checks in a row may fail before a person is asked.
const brokenBeforeEscalation = 3

type invariantState struct {
	// held is the snapshot on which the invariants last passed or were waived.
	held    *string
	checked string
	broken  int
	// evidence is what the agent has yet to be told.
	evidence string
	refusal  *harnessv1.Decision
}

func (v *invariantState) record(check *harnessv1.InvariantCheck, snapshot string) {
	if check.GetPassed() {
		*v = invariantState{held: &snapshot}
		return
	}
	v.checked, v.refusal = snapshot, nil
	v.broken++
	v.evidence = "Your changes break an invariant of this repository. Restore it before you do anything else.\n" + machine.FailedChecks(check.GetChecks())
}

func (v *invariantState) decide(decision *harnessv1.Decision) {
	if decision.GetApproved() {
		*v = invariantState{held: new(v.checked)}
		return
	}
	v.refusal = decision
}

// guardInvariants runs the invariants when they are due, and deals with a broken one.
func (s *Session) guardInvariants(finishing bool) (effect Effect, busy bool) {
	invariants, state := s.Workplace.GetInvariants(), s.invariant
	switch {
	case len(invariants) == 0 || !s.Agent.GetPolicy().GetWrites():
		return nil, false
	case state.broken >= brokenBeforeEscalation && state.refusal != nil:
		return s.fail(machine.Fatal("invariant_broken", fmt.Sprintf("An invariant stayed broken and %s stopped the work. %s",
			state.refusal.GetBy(), state.refusal.GetComment()))), true
	case state.broken >= brokenBeforeEscalation:
		return s.beginWait(&harnessv1.Wait{
			Kind:    harnessv1.WaitKind_WAIT_KIND_APPROVAL,
			Message: fmt.Sprintf("An invariant has failed %d times in a row. Approve to let the agent go on.\n%s", state.broken, state.evidence),
		}), true
	case state.evidence != "":
		return s.tell(fromHarness, state.evidence), true
	case state.held != nil && *state.held == s.Snapshot:
		return nil, false
	}
	due := finishing
	commands := make([]string, len(invariants))
	for i, invariant := range invariants {
		commands[i] = invariant.GetCommand()
		due = due || invariant.GetEverySteps() > 0 && s.changedSteps >= invariant.GetEverySteps()
	}
	if !due {
		return nil, false
	}
	return CheckInvariants{Commands: commands}, true
}

// Checked takes the results of the invariants.
func (s *Session) Checked(checks []*harnessv1.CheckResult) {
	s.recovered()
	s.emit(&harnessv1.InvariantCheck{Checks: checks, Passed: machine.FailedChecks(checks) == ""})
}
