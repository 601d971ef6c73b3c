package checkpoint_test

import (
	"context"
	"crypto/rand"
	"flag"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/journal"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/checkpoint/checkpointtest"
)

const (
	tenant   = "acme"
	patience = time.Minute
)

// TestMain runs more tests at once than there are cores, because the long ones only wait for timeouts.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4")
	checkpointtest.Main(m)
}

// rig is a replica and one live process that works through it.
type rig struct {
	*checkpointtest.Fixture
	t       *testing.T
	ctx     context.Context
	process *journal.Presence
}

func newRig(t *testing.T, options ...checkpointtest.Option) *rig {
	t.Parallel()
	return rigOn(t, checkpointtest.Start(t, options...))
}

func rigOn(t *testing.T, f *checkpointtest.Fixture) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	r := &rig{Fixture: f, t: t, ctx: ctx}
	r.process = r.attend(&checkpointv1.Process{Name: rand.Text()})
	return r
}

// must returns a call's result, and ends the test binary if the call failed.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func codeOf[T any](_ T, err error) codes.Code { return status.Code(err) }

func (r *rig) attend(process *checkpointv1.Process) *journal.Presence {
	return must(r.Client.Attend(r.ctx, process, nil))
}

func (r *rig) eventually(condition func() bool, what string) {
	r.t.Helper()
	require.Eventually(r.t, condition, patience, 10*time.Millisecond, what)
}

func (r *rig) sql() *pgx.Conn {
	conn := must(pgx.Connect(r.ctx, r.DatabaseURL))
	r.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func (r *rig) count(query string, args ...any) (n int) {
	conn := must(pgx.Connect(r.ctx, r.DatabaseURL))
	defer func() { _ = conn.Close(r.ctx) }()
	require.NoError(r.t, conn.QueryRow(r.ctx, query, args...).Scan(&n))
	return n
}

func streamID(task, name string) *checkpointv1.StreamId {
	return &checkpointv1.StreamId{TaskId: task, Name: name}
}

func pipelineOf(task string) *checkpointv1.StreamId { return streamID(task, journal.Pipeline) }

func (r *rig) tryCreate(task *harnessv1.Task) (*checkpointv1.CreateTaskResponse, error) {
	return r.Client.Journal.CreateTask(r.ctx, &checkpointv1.CreateTaskRequest{Task: task, Mail: [][]byte{[]byte("submit")}})
}

func (r *rig) create(id string) { must(r.tryCreate(&harnessv1.Task{Id: id, Tenant: tenant})) }

func (r *rig) fork(id, parent string, seq int64) {
	must(r.tryCreate(&harnessv1.Task{Id: id, Tenant: tenant, ForkedFrom: &harnessv1.ForkPoint{TaskId: parent, Seq: seq}}))
}

func (r *rig) task(id string) *harnessv1.Task {
	return must(r.Client.Journal.GetTask(r.ctx, &checkpointv1.GetTaskRequest{Tenant: tenant, Id: id})).Task
}

func (r *rig) delete(id string) {
	must(r.Client.Journal.DeleteTask(r.ctx, &checkpointv1.DeleteTaskRequest{Tenant: tenant, Id: id}))
}

func (r *rig) send(stream *checkpointv1.StreamId, mail string) {
	must(r.Client.Journal.Send(r.ctx, &checkpointv1.SendRequest{Tenant: tenant, Stream: stream, Mail: []byte(mail)}))
}

// read returns a task's events in pages of the given size, and checks that their seqs have no gap.
func (r *rig) read(task string, limit int32) (events []*checkpointv1.StoredEvent) {
	for more := true; more; {
		page := must(r.Client.Journal.ReadEvents(r.ctx, &checkpointv1.ReadEventsRequest{
			Tenant: tenant, TaskId: task, AfterSeq: int64(len(events)), Limit: limit,
		}))
		for _, event := range page.Events {
			events = append(events, event)
			require.EqualValues(r.t, len(events), event.Seq)
		}
		more = page.More
	}
	return events
}

func (r *rig) texts(task string) []string { return textsOf(r.read(task, 0)) }

func textsOf(events []*checkpointv1.StoredEvent) (texts []string) {
	for _, event := range events {
		texts = append(texts, string(event.Data))
	}
	return texts
}

// work consumes the work queue into a channel.
func (r *rig) work() <-chan bus.Work {
	queue := make(chan bus.Work, 10_000)
	ctx, cancel := context.WithCancel(r.ctx)
	var consuming sync.WaitGroup
	consuming.Go(func() {
		assert.NoError(r.t, bus.ConsumeWork(ctx, r.NATS, 64, func(_ context.Context, w bus.Work) {
			w.Ack()
			queue <- w
		}))
	})
	r.t.Cleanup(func() {
		cancel()
		consuming.Wait()
	})
	return queue
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return value
}

// lease is an owner's view of a stream. It numbers the owner's appends.
type lease struct {
	*checkpointv1.ClaimResponse
	rig    *rig
	stream *checkpointv1.StreamId
	number int64
}

func (r *rig) tryClaim(stream *checkpointv1.StreamId, incarnation string) *lease {
	claim := must(r.Client.Journal.Claim(r.ctx, &checkpointv1.ClaimRequest{Stream: stream, Incarnation: incarnation, Key: rand.Text()}))
	return &lease{ClaimResponse: claim, rig: r, stream: stream}
}

func (r *rig) claim(stream *checkpointv1.StreamId) *lease {
	r.t.Helper()
	l := r.tryClaim(stream, r.process.Incarnation())
	require.True(r.t, l.Claimed)
	return l
}

// claimWhenWoken claims a stream only on hearing from the work queue, as an orchestrator does.
func (r *rig) claimWhenWoken(work <-chan bus.Work, stream *checkpointv1.StreamId) *lease {
	r.t.Helper()
	for {
		if w := receive(r.t, work); w.Stream.TaskId == stream.TaskId && w.Stream.Name == stream.Name {
			if l := r.tryClaim(stream, r.process.Incarnation()); l.Claimed {
				return l
			}
		}
	}
}

func (r *rig) begin(task string) *lease {
	r.create(task)
	return r.claim(pipelineOf(task))
}

// next completes an append as the lease's next one.
func (l *lease) next(a *checkpointv1.Append, events ...string) *checkpointv1.Append {
	l.number++
	a.Stream, a.Epoch, a.Number, a.Index = l.stream, l.Epoch, l.number, l.NextIndex
	for _, event := range events {
		a.Events = append(a.Events, []byte(event))
	}
	l.NextIndex += int64(len(a.Events))
	return a
}

func (r *rig) try(a *checkpointv1.Append) (*checkpointv1.Receipt, error) {
	return r.Client.Append(r.ctx, a).Wait(r.ctx)
}

func (l *lease) commit(a *checkpointv1.Append, events ...string) *checkpointv1.Receipt {
	return must(l.rig.try(l.next(a, events...)))
}

func (l *lease) append(events ...string) *checkpointv1.Receipt {
	return l.commit(new(checkpointv1.Append), events...)
}

func (l *lease) session(name string) *lease {
	l.commit(&checkpointv1.Append{Mail: []*checkpointv1.Outgoing{{Stream: name, Queue: "coder", Mail: []byte("assign")}}})
	return l.rig.claim(streamID(l.stream.TaskId, name))
}

// parking is an append that reads the mail that came with the claim, and parks.
func (l *lease) parking() *checkpointv1.Append {
	a := &checkpointv1.Append{Release: new(checkpointv1.Release)}
	for _, letter := range l.Inbox {
		a.InboxRead = letter.Number
	}
	return a
}

func (l *lease) end() {
	a := l.parking()
	a.Task = &harnessv1.Task{State: harnessv1.TaskState_TASK_STATE_SUCCEEDED}
	l.commit(a)
}
