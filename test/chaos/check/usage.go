package check

import (
	"slices"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Served is a reply that the model began to send, with the tokens that it bills. No two of a task's are equal.
type Served struct{ Input, Output int64 }

// usage compares the task's bill with the model's own. A reply that arrived counts exactly, and one that was lost or
// broke off counts as an estimate. A takeover may count one request that was never sent, or miss two: a reply whose
// commit was on its way, and the request that ran ahead of that commit.
func (j *judge) usage() {
	lost := slices.Clone(j.Served)
	var total Served
	var estimates, takeovers int
	for _, event := range j.Listed {
		// A fork does not pay for its parent's steps.
		if event.GetSeq() <= j.Task.GetForkedFrom().GetSeq() {
			continue
		}
		var counted Served
		switch payload := event.GetPayload().(type) {
		case *harnessv1.Event_ModelReply:
			counted = tokens(payload.ModelReply.GetUsage())
			if i := slices.Index(lost, counted); i >= 0 {
				lost = slices.Delete(lost, i, i+1)
			} else {
				j.breach(Billed, "%s counts %v, which the model did not serve or which was counted before", event.GetId(), counted)
			}
		case *harnessv1.Event_ModelIncomplete:
			counted = tokens(payload.ModelIncomplete.GetUsage())
			estimates++
			if counted.Input == 0 {
				j.breach(Billed, "%s counts no input", event.GetId())
			}
		case *harnessv1.Event_CheckpointRestore:
			if payload.CheckpointRestore.GetReason() == "takeover" {
				takeovers++
			}
		}
		total = Served{total.Input + counted.Input, total.Output + counted.Output}
	}
	if bill := j.Task.GetUsage(); tokens(bill) != total || bill.GetEstimatedRequests() != int64(estimates) {
		j.breach(Billed, "its usage is %v, and its events add up to %v with %d estimates", bill, total, estimates)
	}
	if len(lost)-estimates > 2*takeovers || estimates-len(lost) > takeovers {
		j.breach(Billed, "%d replies were lost and %d estimated, in %d takeovers", len(lost), estimates, takeovers)
	}
}

func tokens(usage *harnessv1.Usage) Served {
	return Served{usage.GetInputTokens() + usage.GetCacheReadTokens() + usage.GetCacheWriteTokens(), usage.GetOutputTokens()}
}
