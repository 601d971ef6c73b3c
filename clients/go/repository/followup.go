package repository

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/files/checkout"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/files/taskcommit"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Continue asks for more work on a task's result. For a task that came from a checkout, the work starts from the task's
// branch in the repository that dir is in. With no dir it starts from the last result. Fetch then moves the branch on.
func Continue(ctx context.Context, client *piharness.Client, task *harnessv1.Task, dir string, request *harnessv1.ContinueTaskRequest, opts ...Option) (*harnessv1.Task, error) {
	request = proto.CloneOf(request)
	request.Id = task.GetId()
	if readsCheckout(task, dir, request.GetRequestId()) {
		var err error
		if request.Branch, err = readBranch(ctx, client, task, dir, harnessv1.RevisionKind_REVISION_KIND_CONTINUE, "", opts); err != nil {
			return nil, err
		}
	}
	return client.Continue(ctx, request)
}

// Sync merges a task's base into its result. For a task that came from a checkout, both are read from the repository
// that dir is in, and so is the request's Onto.
func Sync(ctx context.Context, client *piharness.Client, task *harnessv1.Task, dir string, request *harnessv1.SyncTaskRequest, opts ...Option) (*harnessv1.Task, error) {
	request = proto.CloneOf(request)
	request.Id = task.GetId()
	if readsCheckout(task, dir, request.GetRequestId()) {
		kind := harnessv1.RevisionKind_REVISION_KIND_SYNC
		if request.GetRebase() {
			kind = harnessv1.RevisionKind_REVISION_KIND_REBASE
		}
		var err error
		if request.Branch, err = readBranch(ctx, client, task, dir, kind, request.GetOnto(), opts); err != nil {
			return nil, err
		}
		request.Onto = ""
	}
	return client.Sync(ctx, request)
}

// readsCheckout is false while the task is at work, since its branch is then about to change, and for a repeated request.
func readsCheckout(task *harnessv1.Task, dir, requestID string) bool {
	repeated := slices.ContainsFunc(task.GetRevisions(), func(r *harnessv1.Revision) bool { return requestID != "" && r.GetRequestId() == requestID })
	return dir != "" && !repeated && task.GetSpec().GetSource().GetGit() == nil && task.GetState().Ended() && LastDelivered(task) != nil
}

func readBranch(ctx context.Context, client *piharness.Client, task *harnessv1.Task, dir string, kind harnessv1.RevisionKind, onto string, opts []Option) (*harnessv1.BranchState, error) {
	last := LastDelivered(task)
	result, err := taskcommit.Describe(ctx, client, task, task.GetId(), last.GetSnapshot())
	if err != nil {
		return nil, err
	}
	onto = cmp.Or(onto, last.GetStart().GetBaseRef(), snapshot.UnquotePath(task.GetSpec().GetSource().GetCheckout().GetRef()))
	if onto == "HEAD" && kind == harnessv1.RevisionKind_REVISION_KIND_CONTINUE {
		onto = "" // It may be the task's own branch by now.
	}
	return checkout.ReadBranch(ctx, dir, client.BlobStore(), checkout.FollowUp{Result: result, Kind: kind, BaseRef: onto, CacheDir: gather(opts).cacheDir})
}

// LastDelivered returns the newest revision that was delivered, or nil. A task has one even while a follow-up runs or
// after one has failed.
func LastDelivered(task *harnessv1.Task) *harnessv1.Revision {
	if all := taskcommit.Delivered(task); len(all) > 0 {
		return all[len(all)-1]
	}
	if result := task.GetResult(); result != nil {
		return &harnessv1.Revision{Number: 1, Snapshot: result.GetVerification().GetSnapshot(), Verified: result.GetVerified(), Verdict: result.GetVerdict()}
	}
	return nil
}
