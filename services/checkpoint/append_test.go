package checkpoint_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/grpc/codes"

	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/telemetry"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/checkpoint"
)

func TestStaleOwnerCannotAppend(t *testing.T) {
	r := newRig(t)
	r.create("t")
	other := r.attend(&checkpointv1.Process{Name: "other"})
	stale := r.tryClaim(pipelineOf("t"), other.Incarnation())
	stale.append("before")
	other.Leave()
	late := stale.next(new(checkpointv1.Append), "zombie")
	_, err := r.try(late)
	require.ErrorIs(t, err, journal.ErrLeaseLost, "before there is a new owner")

	// The new owner is at the very number and index that the stale append names, so only the epoch differs.
	owner := r.claim(pipelineOf("t"))
	owner.append()
	batch := must(r.Client.Journal.Append(r.ctx, &checkpointv1.AppendRequest{
		Appends: []*checkpointv1.Append{late, owner.next(new(checkpointv1.Append), "after")},
	}))
	assert.True(t, batch.Receipts[0].LeaseLost)
	assert.False(t, batch.Receipts[1].LeaseLost, "one refusal must not fail the batch")
	assert.Equal(t, []string{"before", "after"}, r.texts("t"))
}

func TestRepeatedAppendChangesNothing(t *testing.T) {
	r := newRig(t)
	l := r.begin("t")
	spend := l.next(&checkpointv1.Append{
		Spent: &harnessv1.Usage{InputTokens: 7, Steps: 1, CostUsd: 0.5}, MeterTenant: true,
		Mail: []*checkpointv1.Outgoing{{Stream: "s", Queue: "coder", Mail: []byte("once")}},
	}, "a", "b")
	park := l.next(l.parking(), "c")
	repeat := func() {
		assert.EqualValues(t, 7, must(r.try(spend)).TenantUsage.InputTokens)
		must(r.try(park))
	}
	must(r.try(spend))
	repeat()
	repeat()
	r.send(l.stream, "wake")
	r.claim(l.stream).append("d")
	repeat()

	_, err := r.try(l.next(new(checkpointv1.Append), "after its release"))
	require.ErrorIs(t, err, journal.ErrLeaseLost)
	assert.Equal(t, []string{"a", "b", "c", "d"}, r.texts("t"))
	assert.Equal(t, 0.5, r.task("t").Usage.CostUsd)
	assert.Len(t, r.claim(streamID("t", "s")).Inbox, 1)
}

func TestGapCostsTheLeaseAndFreesTheStream(t *testing.T) {
	r := newRig(t)
	for name, skip := range map[string]func(*lease){"number": func(l *lease) { l.number++ }, "index": func(l *lease) { l.NextIndex++ }} {
		l := r.begin(name)
		l.append("a")
		skip(l)
		_, err := r.try(l.next(new(checkpointv1.Append), "b"))
		require.ErrorIs(t, err, journal.ErrLeaseLost)
		assert.Equal(t, []string{"a"}, textsOf(r.claim(l.stream).History.Events))
	}
}

func TestAnAppendThatIsTriedOutOfTurnChangesNothing(t *testing.T) {
	r := newRig(t)
	l := r.begin("t")
	first, second := l.next(new(checkpointv1.Append), "a"), l.next(new(checkpointv1.Append), "b")
	made := func(a *checkpointv1.Append) bool {
		return must(r.Client.Journal.TryAppend(r.ctx, &checkpointv1.TryAppendRequest{Append: a})).Receipt != nil
	}
	assert.False(t, made(second), "it is too early, and that must not cost the lease")
	must(r.try(first))
	assert.True(t, made(second))
	assert.False(t, made(second), "it is too late")
	must(r.try(second))
	assert.Equal(t, []string{"a", "b"}, r.texts("t"))
}

func TestALoneWriterDoesNotWaitForItsLastCommitToSendTheNext(t *testing.T) {
	r := newRig(t)
	l := r.begin("t")
	blocker := must(r.sql().Begin(r.ctx))
	must(blocker.Exec(r.ctx, `SELECT FROM heads FOR UPDATE`))
	var last *journal.Commit
	for sent, event := range []string{"a", "b"} {
		last = r.Client.Append(r.ctx, l.next(new(checkpointv1.Append), event))
		r.eventually(func() bool {
			return r.count(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE '%append%'`) > sent
		}, "the append reaches Postgres")
	}
	require.NoError(t, blocker.Commit(r.ctx))
	must(last.Wait(r.ctx))
	assert.Equal(t, []string{"a", "b"}, r.texts("t"))
}

func TestSeqHasNoGapsAcrossReplicas(t *testing.T) {
	const tasks, sessions, appends = 4, 4, 40
	r := newRig(t)
	replicas := []*rig{r, rigOn(t, r.Replica(t))}
	var leases [2][]*lease
	for task := range tasks {
		pipeline := r.begin(strconv.Itoa(task))
		for s := range sessions {
			l := pipeline.session(fmt.Sprint("s", s))
			if s%2 == 0 {
				leases[0] = append(leases[0], l)
			} else {
				// The other replica meets the tasks in the opposite order.
				leases[1] = append([]*lease{l}, leases[1]...)
			}
		}
	}
	var writers sync.WaitGroup
	for i, replica := range replicas {
		writers.Go(func() {
			for n := range appends {
				var commits []*journal.Commit
				for _, l := range leases[i] {
					a := &checkpointv1.Append{Spent: &harnessv1.Usage{Steps: 1}, MeterTenant: n%5 == 0}
					commits = append(commits, replica.Client.Append(r.ctx, l.next(a, strconv.Itoa(2*n), strconv.Itoa(2*n+1))))
				}
				for _, commit := range commits {
					must(commit.Wait(r.ctx))
				}
			}
		})
	}
	writers.Wait()

	for task := range tasks {
		events, next := r.read(strconv.Itoa(task), 7), map[string]int64{}
		require.Len(t, events, sessions*appends*2)
		for _, event := range events {
			require.Equal(t, next[event.Stream], event.Index)
			require.Equal(t, fmt.Sprint(event.Index), string(event.Data))
			next[event.Stream]++
		}
		assert.EqualValues(t, sessions*appends, r.task(strconv.Itoa(task)).Usage.Steps)
	}
	assert.Equal(t, tasks*sessions*appends/5, r.count(`SELECT steps FROM tenant_usage`))
	replicas[0].Stop()
	replicas[1].Stop()
	assert.Zero(t, r.count(`SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()`))
}

func TestAppendsThatShareAStatementKeepTheirOwnParts(t *testing.T) {
	r := newRig(t)
	usageOf := func(n int64) *harnessv1.Usage {
		return &harnessv1.Usage{InputTokens: n, OutputTokens: 2 * n, CacheReadTokens: 3 * n, CacheWriteTokens: 4 * n, Steps: 5 * n, EstimatedRequests: 6 * n}
	}
	request := new(checkpointv1.AppendRequest)
	for n := range int64(4) {
		task := fmt.Sprint(n)
		l := r.begin(task)
		a := l.parking()
		a.Spent, a.Snapshots = usageOf(n), []string{fmt.Sprintf("%064d", n)}
		for range n {
			a.Mail = append(a.Mail, &checkpointv1.Outgoing{Stream: "s", Queue: "coder", Mail: []byte(task)})
		}
		request.Appends = append(request.Appends, l.next(a, task))
	}
	request.Appends[1].Epoch++
	receipts := must(r.Client.Journal.Append(r.ctx, request)).Receipts

	assert.True(t, receipts[1].LeaseLost)
	assert.False(t, r.tryClaim(streamID("1", "s"), r.process.Incarnation()).Claimed)
	assert.Equal(t, 3, r.count(`SELECT count(*) FROM pins`))
	assert.Equal(t, 3, r.count(`SELECT count(*) FROM pins JOIN heads USING (task) WHERE id = right(encode(snapshot, 'hex'), 1) AND id <> '1'`))
	for _, n := range []int64{2, 3} {
		task := fmt.Sprint(n)
		assert.EqualExportedValues(t, usageOf(n), r.task(task).Usage)
		inbox := r.claim(streamID(task, "s")).Inbox
		require.Len(t, inbox, int(n))
		assert.Equal(t, task, string(inbox[n-1].Mail))
	}
}

func TestMalformedAppendFailsAlone(t *testing.T) {
	r := newRig(t)
	good, bad := r.begin("good"), r.begin("bad")
	var commits []*journal.Commit
	for range 20 {
		commits = append(commits, r.Client.Append(r.ctx, good.next(new(checkpointv1.Append), "x")))
	}
	refused := r.Client.Append(r.ctx, bad.next(&checkpointv1.Append{Offer: new("nul\x00")}, "y"))
	commits = append(commits, r.Client.Append(r.ctx, good.next(new(checkpointv1.Append), "x")))
	assert.Equal(t, codes.InvalidArgument, codeOf(refused.Wait(r.ctx)))
	for _, commit := range commits {
		must(commit.Wait(r.ctx))
	}
	assert.Len(t, r.texts("good"), 21)
	assert.Empty(t, r.texts("bad"))
}

func TestAppendIsOneCompressedRowAndPagesByBytes(t *testing.T) {
	r := newRig(t)
	l := r.begin("t")
	big := strings.Repeat("func main() {}\x00\xff\n", 1<<17)
	l.append(big, "", big)
	l.append(big)
	assert.Equal(t, 2, r.count(`SELECT count(*) FROM events`))
	assert.Less(t, r.count(`SELECT sum(length(data)) FROM events`), len(big)/10)

	page := must(r.Client.Journal.ReadEvents(r.ctx, &checkpointv1.ReadEventsRequest{Tenant: tenant, TaskId: "t"}))
	assert.Len(t, page.Events, 2)
	assert.True(t, page.More)
	assert.EqualValues(t, 4, page.LastSeq)
	assert.Equal(t, []string{big, "", big, big}, r.texts("t"))
}

func TestEventsComeBackWithTheirIdentity(t *testing.T) {
	r := newRig(t)
	pipeline := r.begin("t")
	encode := func(event *harnessv1.Event) string { return string(must(journal.Encode(event))) }
	pipeline.append(encode(&harnessv1.Event{Payload: &harnessv1.Event_TaskSubmit{TaskSubmit: new(harnessv1.TaskSubmit)}}))
	pipeline.session("s1").append(encode(&harnessv1.Event{Step: 3, Payload: &harnessv1.Event_ToolCall{ToolCall: &harnessv1.ToolCall{Tool: "read"}}}))

	list := func(stream string) (lines []string) {
		for event, err := range r.Client.Events(r.ctx, tenant, "t", stream, 0) {
			require.NoError(t, err)
			lines = append(lines, fmt.Sprintf("%d %s %s %q %s %d", event.Seq, event.Type, event.TaskId, event.Session, event.Id, event.Step))
		}
		return lines
	}
	want := []string{`1 task.submit t "" pipeline/0 0`, `2 tool.call t "s1" s1/0 3`}
	assert.Equal(t, want, list(""))
	assert.Equal(t, want[1:], list("s1"))
}

func TestTracedAppendGetsALeafSpan(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	r := newRig(t, func(cfg *checkpoint.Config) { cfg.Tracing = telemetry.New(spans) })
	l, parent := r.begin("t"), telemetry.NewTraceparent("")
	l.append("untraced")
	l.commit(&checkpointv1.Append{Traceparent: parent}, "traced")
	require.Len(t, spans.Ended(), 1)
	assert.Contains(t, parent, spans.Ended()[0].Parent().SpanID().String())
}
