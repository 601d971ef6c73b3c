package api

import (
	"cmp"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

// attemptFiles returns the files of the attempt that a request for a diff names, and those that it started from.
func attemptFiles(task *harnessv1.Task, request *harnessv1.GetDiffRequest) (base, files string, err error) {
	number, attempts := int(request.GetAttempt()), task.GetAttempts()
	switch {
	case request.GetStep() != 0 || request.GetStepOnly() || request.GetSession() != "" || request.ToSnapshot != nil || request.FromSnapshot != nil:
		return "", "", refuse.Invalid.Errorf("attempt names its own files: leave out step, session and the snapshots")
	case len(attempts) == 0:
		return "", "", refuse.Invalid.Errorf("task %s does not have several attempts: leave out attempt", task.GetId())
	case number < 1 || number > len(attempts):
		return "", "", refuse.Invalid.Errorf("there is no attempt %d: task %s has attempts 1 to %d", number, task.GetId(), len(attempts))
	}
	base = task.GetBaseSnapshot()
	// A sync may have moved the task's base since.
	if revisions := task.GetRevisions(); len(revisions) > 0 {
		base = revisions[0].GetStart().GetBaseSnapshot()
	}
	return base, cmp.Or(attempts[number-1].GetSnapshot(), base), nil
}
