package checkpoint_test

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/telemetry"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestNewTaskIsQueuedAndClaimedOnce(t *testing.T) {
	r := newRig(t)
	work, trace := r.work(), telemetry.NewTraceparent("")
	created := must(r.Client.Journal.CreateTask(r.ctx, &checkpointv1.CreateTaskRequest{
		Task: &harnessv1.Task{Id: "t", Tenant: tenant}, Mail: [][]byte{[]byte("submit")}, Traceparent: trace,
	}))
	assert.Equal(t, harnessv1.TaskState_TASK_STATE_QUEUED, created.Task.State)
	w := receive(t, work)
	assert.Equal(t, trace, w.Traceparent)

	request := &checkpointv1.ClaimRequest{Stream: w.Stream, Incarnation: r.process.Incarnation(), Key: "k"}
	for range 2 {
		claim := must(r.Client.Journal.Claim(r.ctx, request))
		require.True(t, claim.Claimed)
		assert.Equal(t, []any{int64(1), tenant, "t", trace, "submit"},
			[]any{claim.Epoch, claim.Tenant, claim.Lineage, claim.Traceparent, string(claim.Inbox[0].Mail)})
	}
	assert.False(t, r.tryClaim(w.Stream, r.process.Incarnation()).Claimed)
	assert.False(t, r.tryClaim(pipelineOf("gone"), r.process.Incarnation()).Claimed)
}

func TestMailRacingAParkIsNeverStranded(t *testing.T) {
	r := newRig(t)
	other, work := rigOn(t, r.Replica(t)), r.work()
	l := r.begin("t")
	for round := range 40 {
		var racing sync.WaitGroup
		racing.Go(func() { l.commit(l.parking()) })
		racing.Go(func() { other.send(l.stream, strconv.Itoa(round)) })
		racing.Wait()
		l = r.claimWhenWoken(work, l.stream)
		require.Len(t, l.Inbox, 1)
		require.Equal(t, strconv.Itoa(round), string(l.Inbox[0].Mail))
	}
	l.commit(l.parking())
	assert.False(t, r.tryClaim(l.stream, r.process.Incarnation()).Claimed, "with no mail it stays parked")
}

func TestOwnerHearsOfMailAndAKeyCountsOnce(t *testing.T) {
	r := newRig(t)
	byHeartbeat, byNATS := make(chan string, 1000), make(chan string, 10)
	r.process = must(r.Client.Attend(r.ctx, &checkpointv1.Process{Name: "p"}, func(s *checkpointv1.StreamId) { byHeartbeat <- s.TaskId }))
	defer must(bus.OnMail(r.NATS, r.process.Incarnation(), func(s *checkpointv1.StreamId) { byNATS <- s.TaskId }))()
	l := r.begin("t")
	assert.False(t, l.commit(&checkpointv1.Append{InboxRead: 1}, "a").HasMail)

	keyed := &checkpointv1.SendRequest{Tenant: tenant, Stream: l.stream, Mail: []byte("steer"), Key: "k"}
	assert.EqualValues(t, 1, must(r.Client.Journal.Send(r.ctx, keyed)).Seq)
	assert.Equal(t, "t", receive(t, byNATS))
	assert.Equal(t, "t", receive(t, byHeartbeat))
	assert.True(t, l.append("b").HasMail)
	inbox := must(r.Client.Journal.ReadInbox(r.ctx, &checkpointv1.ReadInboxRequest{Stream: l.stream, AfterNumber: 1})).Inbox
	require.Len(t, inbox, 1)
	l.commit(&checkpointv1.Append{InboxRead: inbox[0].Number})

	assert.EqualValues(t, 1, must(r.Client.Journal.Send(r.ctx, keyed)).Seq)
	assert.False(t, l.append().HasMail)
}

func TestTimerWakesAParkedStreamAndNotEarly(t *testing.T) {
	r := newRig(t)
	work, l := r.work(), r.begin("t")
	park, due := l.parking(), time.Now().Add(300*time.Millisecond)
	park.Release.WakeTime = timestamppb.New(due)
	l.commit(park)
	r.claimWhenWoken(work, l.stream)
	assert.False(t, time.Now().Before(due))
	t.Log("late by", time.Since(due))
}

func TestWorkSurvivesNATSLosingItsData(t *testing.T) {
	r := newRig(t)
	work, l := r.work(), r.begin("t")
	receive(t, work)
	require.NoError(t, must(jetstream.New(r.NATS)).DeleteStream(r.ctx, "PI_HARNESS_WORK"))
	l.commit(&checkpointv1.Append{Release: &checkpointv1.Release{Runnable: true}})
	assert.EqualValues(t, 2, r.claimWhenWoken(work, l.stream).Epoch)
}

func TestBacklogIsNotRepublishedButALossBehindItIs(t *testing.T) {
	r := newRig(t)
	published := make(chan *nats.Msg, 1000)
	must(r.NATS.ChanSubscribe("pi-harness.work.*", published))
	r.create("lost")
	r.eventually(func() bool { return must(bus.OldestWork(r.ctx, r.NATS)) > 1500*time.Millisecond }, "the first task ages")
	for i := range 20 {
		r.create(strconv.Itoa(i))
	}
	r.eventually(func() bool { return must(bus.OldestWork(r.ctx, r.NATS)) > 4*time.Second }, "the sweep passes a few times")
	require.Len(t, published, 21)

	queue := must(must(jetstream.New(r.NATS)).Stream(r.ctx, "PI_HARNESS_WORK"))
	require.NoError(t, queue.DeleteMsg(r.ctx, 1))
	for range 21 {
		<-published
	}
	assert.Contains(t, string(receive(t, published).Data), "lost")
}

func TestOfferHasOneHolderAtATime(t *testing.T) {
	r := newRig(t)
	session := r.begin("t").session("s")
	take := func(tenant, agent string) *checkpointv1.TakeOfferResponse {
		return must(r.Client.Journal.TakeOffer(r.ctx, &checkpointv1.TakeOfferRequest{Tenant: tenant, Agents: []string{agent}, LeaseSeconds: 3600}))
	}
	holds := func(fence int64) bool {
		held := must(r.Client.Journal.RenewOffer(r.ctx, &checkpointv1.RenewOfferRequest{
			Tenant: tenant, Stream: session.stream, Fence: fence, LeaseSeconds: 3600,
		})).Held
		sent := codeOf(r.Client.Journal.Send(r.ctx, &checkpointv1.SendRequest{Tenant: tenant, Stream: session.stream, OfferFence: fence}))
		assert.Equal(t, map[bool]codes.Code{true: codes.OK, false: codes.FailedPrecondition}[held], sent)
		return held
	}
	session.commit(&checkpointv1.Append{Offer: new("coder")})
	assert.Nil(t, take("other", "coder").Stream)
	assert.Nil(t, take(tenant, "reviewer").Stream)
	first := take(tenant, "coder")
	assert.Equal(t, "s", first.Stream.GetName())
	assert.Nil(t, take(tenant, "coder").Stream)
	assert.True(t, holds(first.Fence))

	must(r.sql().Exec(r.ctx, `UPDATE offers SET free_at = now()`))
	second := take(tenant, "coder")
	assert.False(t, holds(first.Fence))
	assert.True(t, holds(second.Fence))
	session.commit(&checkpointv1.Append{Offer: new("")})
	assert.False(t, holds(second.Fence))
	assert.Nil(t, take(tenant, "coder").Stream)
}
