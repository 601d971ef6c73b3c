package gateway_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/platform/journal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestTheLoserOfTwoDecisionsAtOnceIsTold(t *testing.T) {
	r := newRig(t)
	task := r.submit(&harnessv1.TaskSpec{Goal: "x"})
	// The pipeline never acts on its mail, so both people see the wait open.
	pipeline := r.own(task, journal.Pipeline)
	pipeline.become(harnessv1.TaskState_TASK_STATE_WAITING, &harnessv1.Wait{Id: "a", Kind: harnessv1.WaitKind_WAIT_KIND_APPROVAL})
	request := &harnessv1.DecideRequest{Id: task, WaitId: "a"}
	approval := make(chan error, 1)
	go func() {
		_, err := r.admin.Tasks.ApproveTask(r.ctx, request)
		approval <- err
	}()
	_, rejectErr := r.admin.Tasks.RejectTask(r.ctx, request)
	approveErr := <-approval

	mail := pipeline.inbox()
	require.Len(t, mail, 1)
	won, lost := rejectErr, approveErr
	if mail[0].GetDecide().GetApproved() {
		won, lost = approveErr, rejectErr
	}
	assert.NoError(t, won)
	assert.Equal(t, "wrong_state", piharness.Reason(lost))
	assert.ErrorContains(t, lost, "already been decided")
}
