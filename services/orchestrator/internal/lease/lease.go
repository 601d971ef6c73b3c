// Package lease is an owner's hold on one stream: its history, its inbox and its writes.
//
// Postgres decides who owns a stream. A stale owner finds out when a write is refused, and its context then ends.
// Writes are not awaited unless asked, so a commit overlaps whatever the owner does next.
package lease

import (
	"context"
	"crypto/rand"
	"fmt"
	"iter"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/meter"
)

const (
	// flushDelay is how long a write that nothing waits for may stay in memory, in case another soon joins it.
	flushDelay = 20 * time.Millisecond
	// maxUnsent keeps a commit of many large results well below the largest message that a link carries.
	maxUnsent = 8 << 20
)

// Lease is one epoch of one stream. One goroutine drives it; Nudge may be called from any.
type Lease struct {
	Stream *checkpointv1.StreamId
	*checkpointv1.ClaimResponse
	// MeterTenant adds what is spent to the tenant's totals.
	MeterTenant bool

	client *journal.Client
	// process is the context of the process that holds the lease, and ctx that of the lease.
	process context.Context
	ctx     context.Context
	lose    context.CancelCauseFunc
	inbox   inbox

	mu     sync.Mutex
	unsent *checkpointv1.Append
	number int64
	index  int64
	newest *journal.Commit
	// paid holds the last two writes that record a model request, the older first.
	paid    [2]*paidWrite
	linger  *time.Timer
	traceAs string
}

// Claim takes a runnable stream. It returns nil when the stream is not runnable, or another orchestrator has it.
func Claim(ctx context.Context, client *journal.Client, stream *checkpointv1.StreamId, incarnation string) (*Lease, error) {
	claim, err := client.Journal.Claim(ctx, &checkpointv1.ClaimRequest{Stream: stream, Incarnation: incarnation, Key: rand.Text()})
	if err != nil || !claim.GetClaimed() {
		return nil, err
	}
	l := &Lease{Stream: stream, ClaimResponse: claim, client: client, process: ctx, index: claim.GetNextIndex()}
	l.ctx, l.lose = context.WithCancelCause(ctx)
	l.inbox.arrived = sleep.NewNotifier()
	l.deliver(claim.GetInbox())
	return l, nil
}

// Context ends when the lease is lost or closed.
func (l *Lease) Context() context.Context { return l.ctx }

// Close frees what the lease holds in this process. It does not release the stream.
func (l *Lease) Close() { l.lose(context.Canceled) }

// Events yields the stream's events so far.
func (l *Lease) Events() iter.Seq2[*harnessv1.Event, error] {
	page := l.GetHistory()
	l.History = nil
	return func(yield func(*harnessv1.Event, error) bool) {
		var seq int64
		for _, stored := range page.GetEvents() {
			seq = stored.GetSeq()
			if !yield(journal.Decode(l.Stream.GetTaskId(), stored)) {
				return
			}
		}
		if page.GetMore() {
			l.client.Events(l.ctx, l.GetTenant(), l.Stream.GetTaskId(), l.Stream.GetName(), seq)(yield)
		}
	}
}

// TraceAs puts the commits that follow under a span.
func (l *Lease) TraceAs(traceparent string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.traceAs = traceparent
}

// Write adds a machine's output to the next commit, which also consumes the mail taken so far.
// A task that is not nil replaces the task's summary.
func (l *Lease) Write(out machine.Output, task *harnessv1.Task) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(out.Events)+len(out.Mail) == 0 && out.Offer == nil && !l.inbox.unconsumed() {
		return
	}
	write := l.open()
	if l.inbox.unconsumed() {
		write.InboxRead = l.inbox.consume()
	}
	for _, event := range out.Events {
		data, err := journal.Encode(event)
		l.check(err)
		write.Events = append(write.Events, data)
	}
	for _, letter := range out.Mail {
		data, err := proto.Marshal(letter.Mail)
		l.check(err)
		write.Mail = append(write.Mail, &checkpointv1.Outgoing{Stream: letter.Stream, Queue: letter.Queue, Mail: data})
	}
	for _, spent := range out.Spent {
		if write.Spent == nil {
			write.Spent = &harnessv1.Usage{}
		}
		meter.Add(write.GetSpent(), spent)
	}
	if len(out.Spent) > 0 {
		l.paid = [2]*paidWrite{l.paid[1], {}}
	}
	write.Snapshots = append(write.Snapshots, out.Snapshots...)
	write.AnsweredCalls = append(write.AnsweredCalls, out.AnsweredCalls...)
	if out.Offer != nil {
		write.Offer = out.Offer
	}
	if task != nil {
		write.Task = task
	}
	// A request that was lost in a crash is spending too, but it has no step and no output.
	write.Progress = write.GetProgress() || write.GetSpent().GetSteps()+write.GetSpent().GetOutputTokens() > 0 || len(out.Snapshots) > 0
	if eventBytes(write) > maxUnsent {
		l.flush(l.ctx)
	}
}

func eventBytes(write *checkpointv1.Append) (size int) {
	for _, event := range write.GetEvents() {
		size += len(event)
	}
	return size
}

// check stops the owner rather than let it write a journal with a hole.
func (l *Lease) check(err error) {
	if err != nil {
		panic(fmt.Errorf("encode for %s: %w", l.Stream.GetName(), err))
	}
}

func (l *Lease) open() *checkpointv1.Append {
	if l.unsent == nil {
		l.unsent = &checkpointv1.Append{Stream: l.Stream, Epoch: l.GetEpoch(), MeterTenant: l.MeterTenant}
	}
	return l.unsent
}

// Flush sends what is written, without waiting for its commit.
func (l *Lease) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flush(l.ctx)
}

// FlushSoon sends what is written within a moment, unless Flush does so first.
func (l *Lease) FlushSoon() {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.unsent == nil:
	case l.linger == nil:
		l.linger = time.AfterFunc(flushDelay, l.Flush)
	default:
		l.linger.Reset(flushDelay)
	}
}

func (l *Lease) flush(ctx context.Context) {
	if write := l.take(); write != nil {
		l.send(ctx, write)
	}
}

// take numbers what is unsent, if anything is. It has to be committed before any later write.
func (l *Lease) take() *checkpointv1.Append {
	write := l.unsent
	if write == nil {
		return nil
	}
	if l.linger != nil {
		l.linger.Stop()
	}
	l.number++
	write.Number, write.Index, write.Traceparent = l.number, l.index, l.traceAs
	l.index += int64(len(write.GetEvents()))
	l.unsent = nil
	return write
}

func (l *Lease) send(ctx context.Context, write *checkpointv1.Append) {
	l.newest = l.client.Append(ctx, write)
	for _, paid := range l.paid {
		if paid != nil && paid.commit == nil {
			paid.commit = l.newest
		}
	}
}

// Sync returns once everything flushed is committed. Its receipt is nil if nothing has been.
func (l *Lease) Sync() (*checkpointv1.Receipt, error) {
	l.mu.Lock()
	newest := l.newest
	l.mu.Unlock()
	if newest == nil {
		return nil, context.Cause(l.ctx)
	}
	receipt, err := newest.Wait(l.ctx)
	if err != nil {
		l.lose(err)
		return nil, err
	}
	if receipt.GetHasMail() && l.inbox.hinted.Swap(newest) != newest {
		l.FetchMail()
	}
	return receipt, nil
}

// Commit flushes and waits, even when there is nothing to write.
func (l *Lease) Commit() (*checkpointv1.Receipt, error) {
	l.mu.Lock()
	l.open()
	l.flush(l.ctx)
	l.mu.Unlock()
	return l.Sync()
}

// Park commits and gives the stream up until it has mail or, if until is set, until then.
func (l *Lease) Park(until time.Time) error { return l.release(l.ctx, parked(until)) }

func parked(until time.Time) *checkpointv1.Release {
	if until.IsZero() {
		return &checkpointv1.Release{}
	}
	return &checkpointv1.Release{WakeTime: timestamppb.New(until)}
}

// HandOver commits and leaves the stream for another orchestrator to take at once.
func (l *Lease) HandOver() error { return l.release(l.ctx, &checkpointv1.Release{Runnable: true}) }

// Snooze commits and gives the stream up until its next letter or until then, even if it has unread mail.
func (l *Lease) Snooze(until time.Time) error { return l.release(l.ctx, snoozed(until)) }

func snoozed(until time.Time) *checkpointv1.Release {
	return &checkpointv1.Release{WakeTime: timestamppb.New(until), Snooze: true}
}

// Drop discards unflushed writes and snoozes the stream. It also works after a failed write: the service then sees a
// gap in the appends, and frees the stream as it would after a crash.
func (l *Lease) Drop(until time.Time) error {
	l.mu.Lock()
	l.unsent = nil
	l.mu.Unlock()
	return l.release(l.process, snoozed(until))
}

func (l *Lease) release(ctx context.Context, release *checkpointv1.Release) error {
	l.mu.Lock()
	l.open().Release = release
	l.flush(ctx)
	newest := l.newest
	l.mu.Unlock()
	_, err := newest.Wait(ctx)
	return err
}
