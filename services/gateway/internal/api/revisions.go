package api

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/access"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

// maxRevisions keeps a task small enough to send in one reply.
const maxRevisions = 100

var commitID = lazyregexp.New(`^([0-9a-f]{40}|[0-9a-f]{64})?$`)

func (t *tasks) ContinueTask(ctx context.Context, request *harnessv1.ContinueTaskRequest) (*harnessv1.Task, error) {
	return t.revise(ctx, request.GetId(), &harnessv1.RevisionRequest{
		Kind: harnessv1.RevisionKind_REVISION_KIND_CONTINUE, Text: request.GetText(), Acceptance: request.GetAcceptance(),
		RequestId: request.GetRequestId(), Branch: request.GetBranch(), Limits: request.GetLimits(),
	})
}

func (t *tasks) SyncTask(ctx context.Context, request *harnessv1.SyncTaskRequest) (*harnessv1.Task, error) {
	kind := harnessv1.RevisionKind_REVISION_KIND_SYNC
	if request.GetRebase() {
		kind = harnessv1.RevisionKind_REVISION_KIND_REBASE
	}
	return t.revise(ctx, request.GetId(), &harnessv1.RevisionRequest{
		Kind: kind, Onto: request.GetOnto(), Push: request.GetPush(), RequestId: request.GetRequestId(), Branch: request.GetBranch(), Limits: request.GetLimits(),
	})
}

// revise adds a revision to the task's queue, unless the request's id has added one before.
func (t *tasks) revise(ctx context.Context, id string, request *harnessv1.RevisionRequest) (*harnessv1.Task, error) {
	task, err := t.get(ctx, id)
	if err != nil {
		return nil, err
	}
	var key string
	if requestID := request.GetRequestId(); requestID != "" {
		if slices.ContainsFunc(task.GetRevisions(), func(r *harnessv1.Revision) bool { return r.GetRequestId() == requestID }) {
			return task, nil
		}
		key = "revise:" + requestID
	}
	if err := cmp.Or(checkRevision(request), checkRevisable(task), t.checkRevisionSource(ctx, task, request), t.checkNewLimits(task, request.GetLimits())); err != nil {
		return nil, err
	}
	request.By = access.Caller(ctx).GetName()
	return t.post(ctx, task, letter{key: key, mail: &mailv1.Mail{Body: &mailv1.Mail_Revise{Revise: request}}})
}

func checkRevision(request *harnessv1.RevisionRequest) error {
	if request.GetKind() == harnessv1.RevisionKind_REVISION_KIND_CONTINUE && strings.TrimSpace(request.GetText()) == "" {
		return refuse.Invalid.Errorf("text is empty: say what else the agents should do")
	}
	if slices.ContainsFunc(request.GetAcceptance(), func(check string) bool { return strings.TrimSpace(check) == "" }) {
		return refuse.Invalid.Errorf("acceptance has an empty command: remove it")
	}
	return cmp.Or(
		checkText("text", request.GetText()), checkEach("acceptance", request.GetAcceptance(), checkText),
		checkSize("acceptance", len(strings.Join(request.GetAcceptance(), "")), maxText/16, "bytes"),
		checkName("request_id", request.GetRequestId()), checkName("onto", request.GetOnto()),
		checkSize("branch", proto.Size(request.GetBranch()), maxText, "bytes"),
	)
}

func checkRevisable(task *harnessv1.Task) error {
	hasResult := task.GetResult() != nil || slices.ContainsFunc(task.GetRevisions(), func(r *harnessv1.Revision) bool {
		return r.GetState() == harnessv1.RevisionState_REVISION_STATE_DELIVERED
	})
	if task.GetState().Ended() && !hasResult {
		return wrongState(task, "it has no result to build on; resume it or fork it")
	}
	if len(task.GetRevisions()) >= maxRevisions {
		return refuse.TooLarge.Errorf("task %s has %d revisions, which is the limit: start a new task from its branch", task.GetId(), maxRevisions)
	}
	return nil
}

// checkRevisionSource also requires that the caller could have submitted the task's source.
func (t *tasks) checkRevisionSource(ctx context.Context, task *harnessv1.Task, request *harnessv1.RevisionRequest) error {
	source, branch := proto.CloneOf(task.GetSpec().GetSource()), request.GetBranch()
	switch git := source.GetGit(); {
	case git != nil && branch != nil:
		return refuse.Invalid.Errorf("the server reads the branch of a task with a git source: leave branch out")
	case git != nil:
		git.Ref, git.Push = cmp.Or(request.GetOnto(), git.GetRef()), git.GetPush() || request.GetPush()
	case request.GetOnto() != "" || request.GetPush():
		return refuse.Invalid.Errorf("onto and push are for a task with a git source")
	case branch != nil:
		if err := t.checkBranch(ctx, task, request); err != nil {
			return err
		}
	case request.GetKind() != harnessv1.RevisionKind_REVISION_KIND_CONTINUE:
		return wrongState(task, "it came from a checkout, which the server cannot read; run `pi-harness sync "+task.GetId()+"` there")
	}
	return t.checkSource(ctx, source)
}

func (t *tasks) checkBranch(ctx context.Context, task *harnessv1.Task, request *harnessv1.RevisionRequest) error {
	branch := request.GetBranch()
	needsBase := branch.GetMergesBase() || request.GetKind() == harnessv1.RevisionKind_REVISION_KIND_REBASE
	switch {
	case !task.GetState().Ended():
		return wrongState(task, "its branch is about to change; wait until it ends")
	case !commitID().MatchString(branch.GetCommit()) || !commitID().MatchString(branch.GetBaseCommit()) || !commitID().MatchString(branch.GetFoundCommit()):
		return refuse.Invalid.Errorf("branch names a commit by something other than its full hash")
	case (branch.GetCommit() == "") != (branch.GetSnapshot() == "") || (branch.GetBaseCommit() == "") != (branch.GetBaseSnapshot() == ""):
		return refuse.Invalid.Errorf("branch needs each commit together with its snapshot")
	case needsBase && branch.GetBaseCommit() == "":
		return refuse.Invalid.Errorf("branch needs a base_commit to merge or to rebase onto")
	}
	for _, id := range []string{branch.GetSnapshot(), branch.GetBaseSnapshot(), branch.GetMergedSnapshot()} {
		if id == "" {
			continue
		}
		root, err := snapshotHash(id)
		if err != nil {
			return refuse.Invalid.Errorf("branch has %.70q, which is not a snapshot's id", id)
		}
		// This also pins the snapshot until the task does.
		if missing, err := t.Store.Blobs(tenant(ctx)).FindMissing(ctx, [][]byte{root}); err != nil || len(missing) > 0 {
			return cmp.Or(err, refuse.Invalid.Errorf("the snapshot %s of branch is not on the server: upload its blobs first", id))
		}
	}
	return checkName("branch.base_ref", branch.GetBaseRef())
}

// checkNewLimits checks limits that are to replace a task's own.
func (t *tasks) checkNewLimits(task *harnessv1.Task, limits *harnessv1.Limits) error {
	if err := t.Harness.ResumeLimits(limits); err != nil {
		return refuse.Configuration.Errorf("%v", err)
	}
	if limits.GetCostUsd() > 0 && task.GetUsage().GetUnpriced() {
		return refuse.Configuration.Errorf("a cost_usd limit cannot hold task %s, which has used a model with no known price; limit tokens instead", task.GetId())
	}
	return nil
}
