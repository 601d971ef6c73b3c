package pipeline

import (
	"time"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// state is where a handoff is in its life. Each state holds just what exists at that point.
type state interface {
	// phase is the coarser name that clients see.
	phase() string
}

type (
	// pending waits for the siblings in its `after`.
	pending struct{}
	// starting is ready for its agent's first turn.
	starting struct{}
	// returning is ready for another turn. snapshot is nil if the session keeps its own files.
	returning struct {
		evidence string
		snapshot *string
	}
	// interrupted is ready to be sent its open turn again. exhausted names the meter that ran out, if one did.
	interrupted struct{ exhausted string }
	// running has been sent its turn. expires is zero if it has no timeout.
	running struct{ expires time.Time }
	// reported has ended a turn in some way other than success, and the pipeline has yet to act on that.
	reported struct{ end *harnessv1.SessionEnd }
	// delegated waits for its agent's own handoffs.
	delegated struct{}
	// verifying has complete files, which have to pass.
	verifying struct{}

	// accepted is done. order ranks handoffs by when they were accepted.
	accepted struct{ order int }
	// failed was given up. checks are those that its files failed last, if that was why.
	failed struct {
		failure *harnessv1.Failure
		checks  []*harnessv1.CheckResult
	}
	// dropped waited for a handoff that failed, or was rolled back.
	dropped struct{}
)

// detour is part of each state that has to be dealt with before the handoff goes on to the state next.
type detour struct{ next state }

type (
	// merging folds the results of a batch's handoffs into the files, in their declared order.
	merging struct {
		detour
		batch         *batch
		queue, merged []*node
		conflicts     []string
	}
	// refused has files that failed a verification.
	refused struct {
		detour
		verification *harnessv1.Verification
	}
	// repairing waits for a helper that repairs its files or resolves their conflicts.
	repairing struct {
		detour
		helper *node
	}
)

const (
	phasePreparing = "preparing"
	phaseWorking   = "working"
	phaseVerifying = "verifying"
)

func (pending) phase() string     { return "pending" }
func (starting) phase() string    { return phasePreparing }
func (returning) phase() string   { return phaseWorking }
func (interrupted) phase() string { return phaseWorking }
func (running) phase() string     { return phaseWorking }
func (reported) phase() string    { return phaseWorking }
func (delegated) phase() string   { return "delegated" }
func (verifying) phase() string   { return phaseVerifying }
func (accepted) phase() string    { return "accepted" }
func (failed) phase() string      { return "failed" }
func (dropped) phase() string     { return "dropped" }
func (d detour) phase() string    { return d.next.phase() }

// is reports whether a handoff is in the state S.
func is[S state](n *node) bool {
	_, ok := n.state.(S)
	return ok
}

func (n *node) settled() bool { return is[accepted](n) || is[failed](n) || is[dropped](n) }

// report returns the end of a turn that the pipeline has yet to act on, or nil.
func (n *node) report() *harnessv1.SessionEnd {
	state, _ := n.state.(reported)
	return state.end
}

// orNext ends the merging once nothing is left to merge or resolve.
func (m merging) orNext() state {
	if len(m.queue)+len(m.conflicts) == 0 {
		return m.next
	}
	return m
}

// pastRefusal returns the state that a failed verification interrupted, or the state itself.
func pastRefusal(s state) state {
	if refusal, ok := s.(refused); ok {
		return refusal.next
	}
	return s
}
