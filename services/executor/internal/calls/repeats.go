package calls

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/piharness/pi-harness/internal/tools/contract"
	"github.com/piharness/pi-harness/internal/tools/sandbox/proxy"
	"github.com/piharness/pi-harness/internal/tools/tool"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
)

// newClaim describes the call so that the ledger can find an earlier one whose effect it might repeat.
func (x *external) newClaim() *checkpointv1.ClaimCallRequest {
	claim := &checkpointv1.ClaimCallRequest{
		CallId: x.req.CallId, Fingerprint: x.fingerprint(), AbandonedSessions: x.req.AbandonedSessions,
		Repeatable: x.contract != nil && x.contract.IsRepeatable(&x.checked.call),
	}
	if claim.Repeatable {
		return claim
	}
	// A model rarely words a call the same way twice, so calls are also matched by where they go.
	claim.Targets = proxy.Destinations(x.checked.call.Network)
	if x.req.Tool != tools.Bash {
		claim.Targets = append(claim.Targets, "tool "+x.req.Tool)
	}
	return claim
}

// guardRepeat answers a call that might repeat an earlier one. It returns nothing once a person has approved it.
func (x *external) guardRepeat(ctx context.Context, earlier *checkpointv1.EarlierCall) (*executorv1.CallResponse, error) {
	waiting := x.attachment.needApproval(x.req, x.checked, x.describeRepeat(earlier))
	if waiting == nil || !x.alreadyDone(ctx, earlier) {
		return waiting, ctx.Err()
	}
	output := fmt.Sprintf("The same call was made before on the same files (%s), and the probe of the contract %s shows that it took effect. "+
		"It was not repeated.", earlier.GetCallId(), x.contract.Name)
	return replyWith(x.ledger.Finish(ctx, x.req.Caller, x.attachment.newResult(x.req, tool.External, tool.Result{Output: output})))
}

// alreadyDone asks the contract's probe about the earlier call. From other files the same call may do something else,
// as a deployment does, so the probe then proves nothing.
func (x *external) alreadyDone(ctx context.Context, earlier *checkpointv1.EarlierCall) bool {
	var start contract.Start
	if x.contract == nil || !earlier.GetIdentical() || json.Unmarshal(earlier.GetContext(), &start) != nil || start.Snapshot != x.req.Snapshot {
		return false
	}
	return x.probeFor(ctx, earlier.GetCallId()) == present
}

func (x *external) describeRepeat(earlier *checkpointv1.EarlierCall) string {
	if earlier.GetDoubt() == checkpointv1.Doubt_DOUBT_RESTORED {
		return "the task was restored from a backup, and may have made this call after the backup was taken"
	}
	what := "another call to the same host"
	if earlier.GetIdentical() {
		what = "the same call"
	} else if x.req.Tool != tools.Bash {
		what = "another call of the same tool or to the same host"
	}
	when := map[checkpointv1.Doubt]string{
		checkpointv1.Doubt_DOUBT_OUTCOME_UNKNOWN: "before, and its outcome is unknown",
		checkpointv1.Doubt_DOUBT_OTHER_FORK:      "in another fork of this work, after the two parted",
		checkpointv1.Doubt_DOUBT_ABANDONED:       "by a rival attempt, or one that was abandoned",
	}[earlier.GetDoubt()]
	return fmt.Sprintf("%s (%s) was made %s, so this could repeat its effect", what, earlier.GetCallId(), when)
}
