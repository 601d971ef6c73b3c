package agent

import (
	"context"

	"github.com/piharness/pi-harness/internal/core/failure"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/placement"
)

func (d *driver) mergeEdits(ctx context.Context, edits *harnessv1.Edits) error {
	// The user's version has to win, or a later apply would replace it with the agent's.
	request := &executorv1.MergeRequest{Caller: d.caller(), Base: edits.GetBefore(), Ours: d.session.Snapshot, Theirs: edits.GetAfter(), PreferTheirs: true}
	merged, err := placement.Ask(ctx, d.Fleet, d.place(), placement.Executor.Merge, request)
	switch cause := failure.Of(err); {
	case err == nil:
		d.now().Merged(edits, merged.GetSnapshot(), merged.GetConflicts())
	case ctx.Err() == nil && (cause.Class == failure.Logic || cause.Class == failure.Fatal):
		d.now().NotMerged(edits, cause.Message)
	default:
		return err
	}
	return nil
}
