package lease_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/platform/journal"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/checkpoint/checkpointtest"
	"github.com/piharness/pi-harness/services/orchestrator/internal/lease"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

// claimTask returns a lease, and a connection to its database.
func claimTask(t *testing.T) (*lease.Lease, *pgx.Conn) {
	f := checkpointtest.Start(t)
	presence, err := f.Client.Attend(t.Context(), &checkpointv1.Process{Name: "orchestrator"}, nil)
	require.NoError(t, err)
	t.Cleanup(presence.Leave)
	_, err = f.Client.Journal.CreateTask(t.Context(), &checkpointv1.CreateTaskRequest{Task: &harnessv1.Task{Id: "t", Tenant: "acme"}, Mail: [][]byte{{}}})
	require.NoError(t, err)
	held, err := lease.Claim(t.Context(), f.Client, &checkpointv1.StreamId{TaskId: "t", Name: journal.Pipeline}, presence.Incarnation())
	require.NoError(t, err)
	t.Cleanup(held.Close)
	database, err := pgx.Connect(t.Context(), f.DatabaseURL)
	require.NoError(t, err)
	t.Cleanup(func() { _ = database.Close(context.Background()) })
	return held, database
}

func writeReply(held *lease.Lease) {
	held.Write(machine.Output{Events: []*harnessv1.Event{machine.EventOf(&harnessv1.ModelReply{})}, Spent: []*harnessv1.Usage{{Steps: 1}}}, nil)
	held.Flush()
}

func TestAnOwnerIsNeverMoreThanOneReplyAhead(t *testing.T) {
	held, database := claimTask(t)
	// Commits are slowed, so that the owner would outrun them.
	_, err := database.Exec(t.Context(), `
		CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.01); RETURN NEW; END';
		CREATE TRIGGER slow BEFORE INSERT ON recent_events FOR EACH ROW EXECUTE FUNCTION slow()`)
	require.NoError(t, err)
	for replies := 1; replies <= 20; replies++ {
		writeReply(held)
		require.NoError(t, held.StayOneAhead())
		var committed int
		require.NoError(t, database.QueryRow(t.Context(), `SELECT steps FROM heads`).Scan(&committed))
		require.GreaterOrEqual(t, committed, replies-1)
	}
}

func TestAnOwnerThatRunsAheadStopsWhenItsCommitIsRefused(t *testing.T) {
	held, database := claimTask(t)
	takeover, err := database.Begin(t.Context())
	require.NoError(t, err)
	_, err = takeover.Exec(t.Context(), `SELECT FROM heads FOR UPDATE; UPDATE streams SET epoch = epoch + 1`)
	require.NoError(t, err)

	writeReply(held)
	require.NoError(t, held.StayOneAhead(), "the commit is held up, and the next request does not wait for it")
	require.NoError(t, takeover.Commit(t.Context()))
	<-held.Context().Done()
	require.ErrorIs(t, context.Cause(held.Context()), journal.ErrLeaseLost)
}

func TestAnEntrustedReplyIsCommittedOnceWhateverItsCarrierDoes(t *testing.T) {
	held, database := claimTask(t)
	steps := func() (committed int) {
		require.NoError(t, database.QueryRow(t.Context(), `SELECT steps FROM heads`).Scan(&committed))
		return committed
	}
	before := 0
	for name, carry := range map[string]func(*checkpointv1.Append) bool{
		"gives up": func(*checkpointv1.Append) bool { return false },
		"hangs": func(*checkpointv1.Append) bool {
			require.Eventually(t, func() bool { return steps() == before+2 }, 10*time.Second, 10*time.Millisecond)
			return true
		},
	} {
		writeReply(held)
		held.Write(machine.Output{Spent: []*harnessv1.Usage{{Steps: 1}}, Events: []*harnessv1.Event{machine.EventOf(&harnessv1.ModelReply{})}}, nil)
		require.NoError(t, held.Entrust(func(write *checkpointv1.Append) bool {
			require.GreaterOrEqual(t, steps(), before+1, "what was flushed earlier is committed first")
			return carry(write)
		}))
		_, err := held.Commit()
		require.NoError(t, err)
		before += 2
		require.Equal(t, before, steps(), name)
	}
}
