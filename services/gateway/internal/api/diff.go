package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strconv"

	"google.golang.org/grpc"

	"github.com/piharness/pi-harness/internal/core/shorten"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

func (t *tasks) GetDiff(ctx context.Context, request *harnessv1.GetDiffRequest) (*harnessv1.GetDiffResponse, error) {
	// A deliverable's trees are stored, so that the caller can fetch the snapshots that the reply names.
	files := t.files(ctx)
	diff := &harnessv1.GetDiffResponse{}
	var err error
	diff.BaseSnapshot, diff.Snapshot, err = t.sides(ctx, files, request)
	if err != nil {
		return nil, err
	}
	diff.Changes, diff.NextPageToken, err = pageOfChanges(ctx, files, diff.GetBaseSnapshot(), diff.GetSnapshot(), request)
	if err != nil {
		return nil, err
	}
	if request.GetSummaryOnly() || request.GetPageToken() != "" || len(diff.GetChanges()) == 0 {
		return diff, nil
	}
	patch := shorten.Buffer{Limit: maxPatch, Refusal: snapshot.ErrTooLarge}
	err = snapshot.Patch(ctx, files, diff.GetBaseSnapshot(), diff.GetSnapshot(), &patch)
	diff.PatchOmitted = patch.Over || errors.Is(err, snapshot.ErrTooLarge)
	if diff.GetPatchOmitted() {
		return diff, nil
	}
	diff.Patch = patch.Kept
	return diff, err
}

// pageOfChanges describes one page of the changes. A page token is the position of the page's first change.
func pageOfChanges(ctx context.Context, files snapshot.Store, from, to string, request *harnessv1.GetDiffRequest) (page []*harnessv1.FileChange, next string, err error) {
	if err := checkNotNegative("page_size", request.GetPageSize()); err != nil {
		return nil, "", err
	}
	first, err := strconv.ParseUint(cmp.Or(request.GetPageToken(), "0"), 10, 31)
	if err != nil {
		return nil, "", refuse.Invalid.Errorf("page_token is not the next_page_token of a diff")
	}
	size := min(cmp.Or(int(request.GetPageSize()), maxChanges), maxChanges)
	files = snapshot.Cached(files)
	if request.GetFindRenames() {
		all, err := snapshot.Stat(ctx, files, from, to)
		page, next = cutPage(all, int(first), size)
		return page, next, err
	}
	changes, err := snapshot.DiffContent(ctx, files, from, to)
	if err != nil {
		return nil, "", err
	}
	changes, next = cutPage(changes, int(first), size)
	page, err = snapshot.Describe(ctx, files, changes)
	return page, next, err
}

func cutPage[T any](all []T, first, size int) (page []T, next string) {
	page = all[min(first, len(all)):]
	if len(page) > size {
		return page[:size], strconv.Itoa(first + size)
	}
	return page, ""
}

func (t *tasks) StreamPatch(request *harnessv1.GetDiffRequest, stream grpc.ServerStreamingServer[harnessv1.StreamPatchResponse]) error {
	ctx := stream.Context()
	if request.GetSummaryOnly() {
		return refuse.Invalid.Errorf("summary_only leaves the patch out, and this call has nothing else")
	}
	files := t.files(ctx)
	from, to, err := t.sides(ctx, files, request)
	if err != nil {
		return err
	}
	return snapshot.Patch(ctx, files, from, to, patchSender{stream})
}

type patchSender struct {
	grpc.ServerStreamingServer[harnessv1.StreamPatchResponse]
}

func (s patchSender) Write(part []byte) (int, error) {
	// A message must not change once it is sent, and the writer will reuse its buffer.
	return len(part), s.Send(&harnessv1.StreamPatchResponse{Data: bytes.Clone(part)})
}

// sides returns the two deliverables to compare.
func (t *tasks) sides(ctx context.Context, files snapshot.Store, request *harnessv1.GetDiffRequest) (from, to string, err error) {
	task, err := t.get(ctx, request.GetId())
	err = cmp.Or(err, checkNotNegative("step", request.GetStep()), checkName("session", request.GetSession()))
	if err != nil {
		return "", "", err
	}
	base := task.GetBaseSnapshot()
	var at step
	switch {
	case request.GetAttempt() != 0:
		base, at.after, err = attemptFiles(task, request)
	case request.ToSnapshot != nil && (request.GetStep() > 0 || request.GetStepOnly() || request.GetSession() != ""):
		err = refuse.Invalid.Errorf("to_snapshot names the files already: leave out step, step_only and session")
	case request.ToSnapshot != nil:
		at = step{before: request.GetFromSnapshot(), after: request.GetToSnapshot()}
	case request.FromSnapshot != nil:
		err = refuse.Invalid.Errorf("from_snapshot needs to_snapshot")
	case request.GetStep() > 0:
		at, err = t.findStep(ctx, task, request.GetStep(), request.GetSession())
		if pruned := task.GetPrunedBeforeSeq(); err == nil && (at.endSeq < pruned || request.GetStepOnly() && at.beginSeq < pruned) {
			err = refuse.WrongState.Errorf("the files of step %d have been pruned: the task's whole diff is still there", request.GetStep())
		}
	case request.GetStepOnly():
		err = refuse.Invalid.Errorf("step_only needs a step")
	case task.GetResult() != nil && request.GetSession() == "":
		return base, task.GetResult().GetVerification().GetSnapshot(), nil
	default:
		at.after, err = t.newestFiles(ctx, task, request.GetSession())
	}
	if err != nil {
		return "", "", err
	}
	after, err := snapshot.Deliverable(ctx, files, base, at.after)
	if err != nil || !request.GetStepOnly() && request.FromSnapshot == nil {
		return base, after.Snapshot, err
	}
	before, err := snapshot.Deliverable(ctx, files, base, at.before)
	return before.Snapshot, after.Snapshot, err
}

// newestFiles passes over sessions that changed nothing, whose files may be older than a sibling's.
func (t *tasks) newestFiles(ctx context.Context, task *harnessv1.Task, session string) (string, error) {
	for after := range lookBack(0, task.GetLastSeq()) {
		newest, found, err := t.newestFilesAfter(ctx, task.GetId(), session, after)
		if found || err != nil {
			return newest, err
		}
	}
	return task.GetBaseSnapshot(), nil
}

// newestFilesAfter finds nothing if the answer may depend on an earlier event.
func (t *tasks) newestFilesAfter(ctx context.Context, id, session string, after int64) (newest string, found bool, err error) {
	started := map[string]string{}
	for event, err := range t.Store.Events(ctx, tenant(ctx), id, session, after) {
		switch payload := event.GetPayload().(type) {
		case nil:
			if err != nil {
				return "", false, aboutTask(id, err)
			}
		case *harnessv1.Event_StepBegin:
			started[event.GetSession()] = payload.StepBegin.GetSnapshot()
		case *harnessv1.Event_CheckpointSave:
			before, begun := started[event.GetSession()]
			if saved := payload.CheckpointSave.GetSnapshot(); session == "" && !begun && after > 0 {
				found = false
			} else if session != "" || saved != before {
				newest, found = saved, true
			}
		case *harnessv1.Event_HandoffMerge:
			if len(payload.HandoffMerge.GetConflicts()) == 0 {
				newest, found = payload.HandoffMerge.GetSnapshot(), true
			}
		}
	}
	return newest, found, nil
}
