package lease_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/platform/journal"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/checkpoint/checkpointtest"
	"github.com/piharness/pi-harness/services/orchestrator/internal/lease"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

func TestAStreamWhoseWriteIsRefusedIsNotLeftWithAnIdleOwner(t *testing.T) {
	client := checkpointtest.Start(t).Client
	presence, err := client.Attend(t.Context(), &checkpointv1.Process{Name: "orchestrator"}, nil)
	require.NoError(t, err)
	defer presence.Leave()
	_, err = client.Journal.CreateTask(t.Context(), &checkpointv1.CreateTaskRequest{Task: &harnessv1.Task{Id: "t", Tenant: "acme"}, Mail: [][]byte{{}}})
	require.NoError(t, err)
	claim := func() *lease.Lease {
		held, err := lease.Claim(t.Context(), client, &checkpointv1.StreamId{TaskId: "t", Name: journal.Pipeline}, presence.Incarnation())
		require.NoError(t, err)
		require.NotNil(t, held, "the stream is not free")
		return held
	}

	held := claim()
	held.Write(machine.Output{Mail: []machine.Letter{{Stream: "no\x00name", Mail: &mailv1.Mail{}}}}, nil)
	_, err = held.Commit()
	require.ErrorContains(t, err, "NUL")
	require.ErrorIs(t, held.Drop(time.Now()), journal.ErrLeaseLost)
	require.True(t, claim().GetTakeover())
}
