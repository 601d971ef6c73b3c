package chat

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"

	"github.com/piharness/pi-harness/clients/go/repository"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/files/checkout"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const listedFiles = 50

var errNoStep = errors.New("the agent has not finished a step yet")

func (c *conversation) showDiff(ctx context.Context, step int32, out *terminal.Printer) error {
	if step == 0 {
		return errNoStep
	}
	wholeDiff := func(ctx context.Context, request *harnessv1.GetDiffRequest, _ ...grpc.CallOption) (*harnessv1.GetDiffResponse, error) {
		return repository.WholeDiff(ctx, c.Client, request)
	}
	diff, err := retryCall(ctx, wholeDiff, &harnessv1.GetDiffRequest{Id: c.task.GetId(), Step: step})
	if err != nil {
		return err
	}
	out.Patch(string(diff.GetPatch()))
	render.Diffstat(out, "", diff.GetChanges(), nil, listedFiles)
	return nil
}

// apply merges the files of the newest step into the working tree. Unless told to take all, it brings only what differs
// from the files that both sides last had, so that the agent's second thoughts do not conflict with its first.
func (j *job) apply(ctx context.Context, all bool) error {
	if j.lastStep == 0 {
		return errNoStep
	}
	record, err := j.loadRecord()
	if all && err != nil {
		record, err = &syncRecord{}, nil
	}
	if err != nil {
		return fmt.Errorf("cannot tell what was applied before, so use `/apply all`: %w", err)
	}
	if err := j.refresh(ctx); err != nil {
		return err
	}
	base := j.task.GetBaseSnapshot()
	// A branch that lacks some of the user's edits must not take them out of the working tree.
	now := appliedFiles{Task: j.task.GetId(), Step: j.lastStep}
	if !all {
		now.With = record.missingFrom(j.merged[:j.mergedByLastStep])
		base, err = j.sharedFiles(ctx, record)
		if err != nil {
			return fmt.Errorf("cannot tell what was applied before, so use `/apply all`: %w", err)
		}
	}
	result, err := j.snapshotOf(ctx, now)
	if err != nil {
		return err
	}
	changed, conflicts, err := checkout.ApplyWithMarkers(ctx, j.Repository, j.Client.BlobStore(), base, result)
	if err != nil {
		return err
	}
	switch {
	case len(changed) > 0:
		j.out.Printf("%s Applied %s\n", render.Mark(true), render.Some(changed))
	case all || record.Task == "":
		j.out.Printf("There is nothing to apply.\n")
	default:
		j.out.Printf("There is nothing new to apply. `/apply all` brings back what you have undone.\n")
	}
	if len(conflicts) > 0 {
		j.out.Printf("%s Your edits to %s conflict with the agent's. A text file has both versions between markers: choose, or ask the agent to.\n",
			render.Mark(false), render.Some(conflicts))
	}
	record.appliedFiles, record.EditsByThen = now, len(record.Edits)
	return j.saveRecord(record)
}
