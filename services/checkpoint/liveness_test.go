package checkpoint_test

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/postgres"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	"github.com/piharness/pi-harness/services/checkpoint"
	"github.com/piharness/pi-harness/services/checkpoint/checkpointtest"
)

// attendOnce registers an incarnation that sends no heartbeats, and returns the way to drop its call.
func (r *rig) attendOnce(incarnation string, connection int64) (drop func()) {
	ctx, drop := context.WithCancel(r.ctx)
	stream := must(r.Client.Journal.Attend(ctx))
	require.NoError(r.t, stream.Send(&checkpointv1.AttendRequest{
		Process: &checkpointv1.Process{Name: incarnation, Incarnation: incarnation, Address: "at " + incarnation}, Connection: connection,
	}))
	require.False(r.t, must(stream.Recv()).Expired)
	return drop
}

// ending waits for an incarnation to end, and says how it did.
func (r *rig) ending(incarnation string) (how string) {
	conn := r.sql()
	r.eventually(func() bool {
		return conn.QueryRow(r.ctx, `SELECT ending FROM processes WHERE incarnation = $1 AND ending IS NOT NULL`, incarnation).Scan(&how) == nil
	}, "the process ends")
	return how
}

func (r *rig) assertAlive(p *journal.Presence) {
	r.t.Helper()
	assert.Equal(r.t, 1, r.count(`SELECT count(*) FROM processes WHERE incarnation = $1 AND ending IS NULL`, p.Incarnation()))
}

func TestDroppedProcessIsTakenOver(t *testing.T) {
	r := newRig(t)
	work := r.work()
	r.create("t")
	receive(t, work)
	drop := r.attendOnce("victim", 1)
	victim := r.tryClaim(pipelineOf("t"), "victim")
	victim.append("kept")
	victim.claimCall("c", "victim", nil)

	drop()
	dropped := time.Now()
	heir := r.claimWhenWoken(work, victim.stream)
	t.Log("taken over after", time.Since(dropped))
	assert.GreaterOrEqual(t, time.Since(dropped), 200*time.Millisecond)
	assert.Equal(t, []any{true, int32(1), int64(2), []string{"kept"}}, []any{heir.Takeover, heir.Crashes, heir.Epoch, textsOf(heir.History.Events)})
	call := heir.claimCall("c", r.process.Incarnation(), nil)
	assert.Equal(t, []any{false, "at victim"}, []any{call.HolderKnownDead, call.DroppedAddress}, "it may only be cut off")
	assert.Equal(t, codes.FailedPrecondition, codeOf(r.Client.Journal.Claim(r.ctx, &checkpointv1.ClaimRequest{Stream: victim.stream, Incarnation: "victim"})))

	heir.commit(&checkpointv1.Append{Release: &checkpointv1.Release{Runnable: true}})
	next := r.claim(heir.stream)
	assert.Equal(t, []any{false, int32(0)}, []any{next.Takeover, next.Crashes})
}

func TestSilenceEndsAProcessButProvesNothing(t *testing.T) {
	r := newRig(t)
	other := rigOn(t, r.Replica(t))
	dropOld := r.attendOnce("quiet", 1)
	dropNew := other.attendOnce("quiet", 2)
	l := r.begin("t")
	l.claimCall("c", "quiet", nil)

	dropOld()
	assert.Equal(t, "silent", r.ending("quiet"), "the drop of an older call does not count")
	call := l.claimCall("c", r.process.Incarnation(), nil)
	assert.Equal(t, []any{interrupted, false}, []any{call.State, call.HolderKnownDead})
	r.assertAlive(r.process)

	dropNew()
	r.eventually(func() bool { return l.claimCall("c", r.process.Incarnation(), nil).DroppedAddress != "" }, "a closed connection is a sign")
	r.executor("quiet")
	assert.True(t, l.claimCall("c", r.process.Incarnation(), nil).HolderKnownDead, "a restart is proof")
}

func TestExecutorsAreKnownAsTheyComeDrainAndGo(t *testing.T) {
	r := newRig(t)
	known := func(count int, draining bool) func() bool {
		return func() bool {
			list := r.process.Executors()
			return len(list) == count && (count == 0 || list[0].Draining == draining)
		}
	}
	first := r.executor("e")
	receive(t, r.process.ExecutorsChanged())
	first.Drain()
	r.eventually(known(1, true), "it drains")
	second := r.executor("e")
	receive(t, first.Expired())
	r.eventually(known(1, false), "it restarts")
	second.Leave()
	r.eventually(known(0, false), "it leaves")
	assert.Equal(t, "left", r.ending(second.Incarnation()))
}

func TestRestartOfAReplicaLosesNoLeaseAndNoAppend(t *testing.T) {
	r := newRig(t)
	l := r.begin("t")
	survivor := r.Replica(t)
	var commits []*journal.Commit
	var want []string
	for i := range 200 {
		if i == 100 {
			r.Stop()
		}
		want = append(want, string(rune('0'+i)))
		commits = append(commits, r.Client.Append(r.ctx, l.next(new(checkpointv1.Append), want[i])))
	}
	time.Sleep(400 * time.Millisecond) // Twice the grace that a dropped call gets.
	survivor.Replica(t, func(cfg *checkpoint.Config) { cfg.Name = r.Address })
	for _, commit := range commits {
		must(commit.Wait(r.ctx))
	}
	assert.Equal(t, want, r.texts("t"))
	r.assertAlive(r.process)
}

func TestFrozenReplicaCannotKeepATaskLocked(t *testing.T) {
	r := newRig(t)
	l := r.begin("t")
	frozen := r.sql()
	must(frozen.Exec(r.ctx, `SET application_name = 'pi-harness-checkpoint'; BEGIN; SELECT FROM heads FOR UPDATE`))
	l.append("once")
	assert.Equal(t, []string{"once"}, r.texts("t"))
}

func TestClosedConnectionEndsTheRetries(t *testing.T) {
	r := newRig(t)
	r.Stop()
	commit := r.Client.Append(r.ctx, &checkpointv1.Append{Stream: pipelineOf("t"), Number: 1})
	require.NoError(t, r.Conn.Close())
	assert.Equal(t, codes.Canceled, codeOf(commit.Wait(r.ctx)))
}

func TestPostgresOutageExpiresNobody(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	server := must(postgres.Start(t.Context(), dir))
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	r := rigOn(t, checkpointtest.Start(t, func(cfg *checkpoint.Config) { cfg.DatabaseURL = server.URL }))
	l := r.begin("t")
	l.append("before")

	require.NoError(t, syscall.Kill(server.Pid(), syscall.SIGKILL))
	require.NoError(t, server.Stop())
	r.eventually(func() bool {
		_, err := checkpointv1.NewJournalServiceClient(r.Conn).ListExecutors(r.ctx, new(checkpointv1.ListExecutorsRequest))
		return codeOf(0, err) == codes.Unavailable
	}, "an outage is UNAVAILABLE")
	during := r.Client.Append(r.ctx, l.next(new(checkpointv1.Append), "during"))
	time.Sleep(5 * time.Second) // Longer than the silence that ends a process.
	server = must(postgres.Start(t.Context(), dir))

	must(during.Wait(r.ctx))
	// By the time that a process which really is silent has been ended, the live one would have been too.
	r.attendOnce("quiet", 1)
	r.ending("quiet")
	l.append("after")
	assert.Equal(t, []string{"before", "during", "after"}, r.texts("t"))
	r.assertAlive(r.process)
}
