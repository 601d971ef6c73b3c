package session

import (
	"slices"
	"strings"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const fromEdits = "edits"

// MergeEdits merges a person's own edits into the session's files: Merged or NotMerged.
type MergeEdits struct{ Edits *harnessv1.Edits }

func (MergeEdits) effect() {}

// editQueue holds the edits that are still to merge. A client may send some again before it has seen them merged.
type editQueue struct {
	waiting []*harnessv1.Edits
	seen    []string
}

func (q *editQueue) add(all []*harnessv1.Edits) {
	for _, edits := range all {
		if !slices.Contains(q.seen, edits.GetId()) {
			q.waiting, q.seen = append(q.waiting, edits), append(q.seen, edits.GetId())
		}
	}
}

func (s *Session) applyEditsMerge(merge *harnessv1.EditsMerge) {
	s.steering.edits.waiting, s.Snapshot = s.steering.edits.waiting[1:], merge.GetSnapshot()
}

// Merged takes the session's files with the edits in them.
func (s *Session) Merged(edits *harnessv1.Edits, snapshot string, conflicts []string) {
	const mostNamed = 50
	s.recovered()
	conflicts = conflicts[:min(len(conflicts), mostNamed)]
	s.emit(&harnessv1.EditsMerge{EditsId: edits.GetId(), Snapshot: snapshot, Conflicts: conflicts})
	// The client needs both sides to bring the same edits to another branch.
	for _, id := range []string{snapshot, edits.GetBefore(), edits.GetAfter()} {
		s.Keep(id)
	}
	text := "The user edited " + strings.Join(edits.GetPaths(), ", ") + ". Your files now have those edits, so read them again before you rely on them."
	if len(conflicts) > 0 {
		text += " They conflict with your changes in " + strings.Join(conflicts, ", ") + ". Resolve that first, keep what the user meant, and leave no conflict marker."
	}
	s.tell(fromEdits, text)
}

// NotMerged takes the reason why the edits cannot be merged. The conversation goes on without them.
func (s *Session) NotMerged(edits *harnessv1.Edits, why string) {
	s.recovered()
	s.emit(&harnessv1.EditsMerge{EditsId: edits.GetId(), Snapshot: s.Snapshot, Failed: true})
	s.tell(fromEdits, "The user edited "+strings.Join(edits.GetPaths(), ", ")+", but your files do not have those edits: "+why)
}
