// Package taskcommit says which commit a task's files become, so that every client makes the same one.
package taskcommit

import (
	"cmp"
	"context"
	"slices"
	"time"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/files/checkout"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Describe gives the commit of one of a task's snapshots for the branch pi-harness/NAME, the same each time.
func Describe(ctx context.Context, client *piharness.Client, task *harnessv1.Task, name, snapshot string) (checkout.Result, error) {
	source := task.GetSpec().GetSource()
	result := checkout.Result{
		TaskID: name, Snapshot: snapshot, Message: task.GetGoal(), Time: task.GetCreateTime().AsTime(),
		BaseSnapshot: task.GetBaseSnapshot(), BaseCommit: source.GetCheckout().GetCommit(), Uncommitted: source.GetCheckout().GetUncommitted(),
	}
	if snapshot == task.GetResult().GetVerification().GetSnapshot() {
		result.Message = cmp.Or(task.GetResult().GetCommitMessage(), result.Message)
	}
	revisions := Delivered(task)
	if len(revisions) > 0 && name == task.GetId() {
		whole := checkout.ResultOf(name, revisions)
		if source.GetGit() == nil {
			whole.Time, whole.Uncommitted = result.Time, result.Uncommitted
		}
		return whole, nil
	}
	for _, revision := range task.GetRevisions() {
		// Other files than a result's become one commit on the base, which a sync may have moved.
		if start := revision.GetStart(); start.GetBaseSnapshot() == result.BaseSnapshot && result.BaseSnapshot != source.GetSnapshot() {
			result.BaseCommit, result.Uncommitted = start.GetBaseCommit(), nil
			return result, nil
		}
	}
	if source.GetGit() != nil {
		// A push dates its commit by the parent, and this must be the same commit.
		result.Time = time.Time{}
		for event, err := range client.Journal(ctx, &harnessv1.ListEventsRequest{Id: task.GetId(), Types: []string{"task.start"}}) {
			result.BaseCommit = event.GetTaskStart().GetBaseCommit()
			return result, err
		}
	}
	return result, nil
}

// Delivered returns the delivered revisions of a task that has been continued or synced.
func Delivered(task *harnessv1.Task) []*harnessv1.Revision {
	return slices.DeleteFunc(slices.Clone(task.GetRevisions()), func(r *harnessv1.Revision) bool {
		return r.GetState() != harnessv1.RevisionState_REVISION_STATE_DELIVERED
	})
}
