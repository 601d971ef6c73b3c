package render

import (
	"cmp"
	"fmt"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// revisions prints the rounds of a task that has been continued or synced.
func revisions(out *terminal.Printer, task *harnessv1.Task) {
	var rows [][]terminal.Span
	for _, r := range task.GetRevisions() {
		rows = append(rows, terminal.Row(terminal.Plain, fmt.Sprint(r.GetNumber()), lowerName(r.GetKind(), "REVISION_KIND_"),
			lowerName(r.GetState(), "REVISION_STATE_"), cmp.Or(r.GetText(), r.GetStart().GetBaseRef())))
	}
	if len(rows) > 0 {
		section(out, "Revisions")
		out.Table("  ", rows)
	}
}

// describeRevisionEvent is describe for the events of follow-ups. It is empty for others.
func describeRevisionEvent(event *harnessv1.Event) string {
	switch payload := event.GetPayload().(type) {
	case *harnessv1.Event_RevisionRequest:
		return "asked to " + lowerName(payload.RevisionRequest.GetKind(), "REVISION_KIND_") + " " + payload.RevisionRequest.GetText()
	case *harnessv1.Event_RevisionBegin:
		if payload.RevisionBegin.GetUnpushed() != nil {
			return "someone has pushed to the branch; merging their commits and verifying again"
		}
		return fmt.Sprint("revision ", payload.RevisionBegin.GetNumber())
	case *harnessv1.Event_RevisionBranch:
		return describeBranch(payload.RevisionBranch)
	}
	return ""
}

func describeBranch(branch *harnessv1.BranchState) string {
	text := "from the last result"
	if added := len(branch.GetAddedCommits()); added > 0 {
		text = "from the branch, with " + Plural(added, "commit") + " that people have added"
	}
	if branch.GetMergesBase() {
		text += fmt.Sprintf("; merging %s (%.12s)", branch.GetBaseRef(), branch.GetBaseCommit())
	}
	if len(branch.GetConflicts()) > 0 {
		text += "; conflicts in " + Some(branch.GetConflicts())
	}
	return text
}
