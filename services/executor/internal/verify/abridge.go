package verify

import (
	"slices"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// maxListedChanges keeps a verification small: it is copied into events, the task's summary and task lists.
const maxListedChanges = 200

// AbridgeChanges cuts a long list of changes down to those that most need a reader's attention, in their original
// order, and counts the rest in OmittedChanges.
func AbridgeChanges(v *harnessv1.Verification) {
	if len(v.Changes) <= maxListedChanges {
		return
	}
	ranked := slices.Clone(v.Changes)
	slices.SortStableFunc(ranked, func(a, b *harnessv1.FileChange) int { return risk(b) - risk(a) })
	omitted := map[*harnessv1.FileChange]bool{}
	v.OmittedChanges = &harnessv1.ChangeTotals{}
	for _, change := range ranked[maxListedChanges:] {
		omitted[change] = true
		v.OmittedChanges.Files++
		v.OmittedChanges.LinesAdded += change.LinesAdded
		v.OmittedChanges.LinesRemoved += change.LinesRemoved
	}
	v.Changes = slices.DeleteFunc(v.Changes, func(change *harnessv1.FileChange) bool { return omitted[change] })
}

// risk ranks edits and deletions above new files, and those of tests highest, since they can hide a failure.
func risk(change *harnessv1.FileChange) int {
	switch {
	case change.Kind == harnessv1.ChangeKind_CHANGE_KIND_ADDED:
		return 0
	case change.Test:
		return 2
	default:
		return 1
	}
}
