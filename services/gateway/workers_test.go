package gateway_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/platform/journal"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// offer has a client submit a task, and puts one of its sessions on offer as "AGENT RUNTIME".
func (r *rig) offer(submitter *piharness.Client, offer string) string {
	task, err := submitter.Tasks.CreateTask(r.ctx, &harnessv1.TaskSpec{Goal: "x"})
	require.NoError(r.t, err)
	r.own(task.GetId(), journal.Pipeline).session("session-1").commit(&checkpointv1.Append{Offer: &offer})
	return task.GetId()
}

func (r *rig) claim(client *piharness.Client, runtime string, agents ...string) (*harnessv1.Claim, error) {
	claimed, err := client.Workers.ClaimHandoff(r.ctx, &harnessv1.ClaimHandoffRequest{Agents: agents, Runtime: runtime})
	return claimed.GetClaim(), err
}

func TestOnlyTheReviewersWorkerCanClaimOrEndItsHandoff(t *testing.T) {
	r := newRig(t)
	submitter, approver := r.dial(r.token("default", "submitter").GetSecret()), r.dial(r.token("default", "approver").GetSecret())
	coder, reviewer := r.dial(r.token("default", "worker", "coder").GetSecret()), r.dial(r.token("default", "worker", "reviewer").GetSecret())
	review, code := r.offer(submitter, "reviewer remote"), r.offer(submitter, "coder remote")
	for _, client := range []*piharness.Client{submitter, approver, coder} {
		for _, runtime := range []string{"", "remote", "pi-harness"} {
			_, err := r.claim(client, runtime, "reviewer")
			assert.Equal(t, codes.PermissionDenied, status.Code(err), "with the runtime %q", runtime)
		}
	}
	_, err := r.claim(submitter, "remote")
	assert.ErrorContains(t, err, "--role worker")

	// The review was offered first, so a claim by runtime alone would get it.
	claim, err := r.claim(coder, "remote")
	require.NoError(t, err)
	assert.Equal(t, code, claim.GetTaskId())
	claim, err = r.claim(reviewer, "", "reviewer")
	require.NoError(t, err)
	assert.Equal(t, review, claim.GetTaskId())

	for _, client := range []*piharness.Client{submitter, coder} {
		_, err = client.Workers.EndHandoff(r.ctx, &harnessv1.EndHandoffRequest{Claim: claim, End: &harnessv1.WorkerEnd{Outcome: harnessv1.Outcome_OUTCOME_APPROVED}})
		assert.Equal(t, "claim_lost", piharness.Reason(err))
		_, err = client.Workers.Heartbeat(r.ctx, &harnessv1.HeartbeatRequest{Claim: claim})
		assert.Equal(t, "claim_lost", piharness.Reason(err))
	}
	_, err = reviewer.Workers.Heartbeat(r.ctx, &harnessv1.HeartbeatRequest{Claim: claim})
	assert.NoError(t, err)
}

func TestASubmitterServesOnlyWhatItsOwnTaskLeavesToIt(t *testing.T) {
	r := newRig(t)
	submitter, colleague := r.dial(r.token("default", "submitter").GetSecret()), r.dial(r.token("default", "approver").GetSecret())
	task := r.offer(submitter, "judge pi-harness")
	_, err := r.claim(colleague, "", "judge")
	assert.Equal(t, codes.PermissionDenied, status.Code(err))
	claim, err := r.claim(submitter, "", "judge")
	require.NoError(t, err)
	assert.Equal(t, task, claim.GetTaskId())

	_, err = submitter.Tasks.CreateTask(r.ctx, &harnessv1.TaskSpec{Goal: "x", Config: "agents: {reviewer: {runtime: pi-harness}}"})
	assert.ErrorContains(t, err, "only the operator can change that")
}
