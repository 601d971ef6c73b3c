package insight

import (
	"slices"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// What has become of the work in a tree.
const (
	InProgress = "in progress"
	Accepted   = "accepted"
	Rejected   = "rejected"
	GivenUp    = "given up"
)

// Tree is the newest files of one line of work that has not been delivered.
type Tree struct {
	Handoff  string `json:"handoff"`
	Snapshot string `json:"snapshot"`
	// Sessions are those whose work it holds.
	Sessions []string `json:"sessions"`
	State    string   `json:"state"`

	// input is the files that its own agent started from, at the seq began.
	input          string
	began, changed int64
	merged         bool
}

// trees follows the files of each handoff.
type trees []*Tree

// Trees returns the trees that hold all the work since the last delivery. There are several while the results of
// parallel agents have not been merged.
func (t *Trace) Trees() []Tree {
	var tips []Tree
	for _, tree := range t.trees {
		carriedOn := slices.ContainsFunc(t.trees, func(other *Tree) bool {
			return other.began > tree.changed && other.input == tree.Snapshot && other.Snapshot != tree.Snapshot
		})
		listed := slices.ContainsFunc(tips, func(other Tree) bool { return other.Snapshot == tree.Snapshot })
		if len(tree.Sessions) > 0 && !tree.merged && !carriedOn && !listed {
			tips = append(tips, *tree)
		}
	}
	return tips
}

func (t *trees) of(handoff string) *Tree {
	i := slices.IndexFunc(*t, func(tree *Tree) bool { return tree.Handoff == handoff })
	if i < 0 {
		i, *t = len(*t), append(*t, &Tree{Handoff: handoff, State: InProgress})
	}
	return (*t)[i]
}

// write takes the files of a step whose changes count.
func (t *trees) write(handoff string, step *Step, seq int64) {
	tree := t.of(handoff)
	if tree.began == 0 {
		tree.input, tree.began = step.Snapshot, seq
	}
	if step.SnapshotAfter != step.Snapshot {
		tree.credit(step.Session)
	}
	tree.set(step.SnapshotAfter, InProgress, seq)
}

func (t *trees) add(event *harnessv1.Event) {
	switch payload := event.GetPayload().(type) {
	case *harnessv1.Event_HandoffMerge:
		from, into := t.of(payload.HandoffMerge.GetMerged()), t.of(payload.HandoffMerge.GetHandoffId())
		state := Accepted
		if len(payload.HandoffMerge.GetConflicts()) > 0 {
			state = InProgress
		}
		from.merged = true
		into.credit(from.Sessions...)
		into.set(payload.HandoffMerge.GetSnapshot(), state, event.GetSeq())
	case *harnessv1.Event_HandoffRework:
		if rework := payload.HandoffRework; rework.Snapshot != nil {
			t.of(rework.GetHandoffId()).set(rework.GetSnapshot(), InProgress, event.GetSeq())
		}
	case *harnessv1.Event_HandoffDone:
		tree := t.of(payload.HandoffDone.GetHandoffId())
		if payload.HandoffDone.GetFailure() == nil {
			tree.set(payload.HandoffDone.GetSnapshot(), Accepted, event.GetSeq())
			tree.State = Accepted
		} else if tree.State != Rejected {
			tree.State = GivenUp
		}
	case *harnessv1.Event_RevisionBegin:
		*t = nil // What a failed follow-up left is dropped.
	case *harnessv1.Event_TaskEnd:
		if payload.TaskEnd.GetResult() != nil {
			*t = nil
		}
	}
}

func (t *Tree) set(snapshot, state string, seq int64) {
	if snapshot != t.Snapshot {
		t.Snapshot, t.State, t.changed = snapshot, state, seq
	}
}

func (t *Tree) credit(sessions ...string) {
	for _, session := range sessions {
		if !slices.Contains(t.Sessions, session) {
			t.Sessions = append(t.Sessions, session)
		}
	}
}
