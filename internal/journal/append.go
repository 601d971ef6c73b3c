package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

// ErrLeaseLost means that the stream has another owner or is gone. The append wrote nothing.
var ErrLeaseLost = errors.New("the lease on the stream was lost")

const (
	maxBatchBytes = 4 << 20
	maxBatchCount = 512
)

// Commit is an append on its way.
type Commit struct {
	ctx    context.Context
	append *checkpointv1.Append
	size   int

	done    chan struct{}
	receipt *checkpointv1.Receipt
	err     error
}

// Append queues a write and returns at once. A stream's appends are applied in the order of the calls, and each
// is sent again until it is answered or ctx ends. The caller must not change it afterwards, and bounds the
// queue by waiting for its commits.
func (c *Client) Append(ctx context.Context, write *checkpointv1.Append) *Commit {
	commit := &Commit{
		ctx:    ctx,
		append: write,
		size:   proto.Size(write),
		done:   make(chan struct{}),
	}
	c.appends.add(commit)
	return commit
}

// Done is closed once the append has been answered or given up.
func (c *Commit) Done() <-chan struct{} { return c.done }

// Wait returns once the append is durable, or with ErrLeaseLost. After a context's error it may yet be written.
func (c *Commit) Wait(ctx context.Context) (*checkpointv1.Receipt, error) {
	var err error
	select {
	case <-c.done:
	case <-ctx.Done():
		err = ctx.Err()
	case <-c.ctx.Done():
		err = c.ctx.Err()
	}
	select {
	case <-c.done:
		return c.receipt, c.err
	default:
		return nil, err
	}
}

func (c *Commit) finish(receipt *checkpointv1.Receipt, err error) {
	if receipt.GetLeaseLost() {
		receipt, err = nil, ErrLeaseLost
	}
	c.receipt, c.err = receipt, err
	close(c.done)
}

// appender sends one batch at a time, of whatever came while the last was committing. That keeps each stream's order
// whichever replica answers, and two at a time would only halve the batches.
type appender struct {
	service checkpointv1.JournalServiceClient

	mu      sync.Mutex
	queue   []*Commit
	sending bool
}

func (a *appender) add(commit *Commit) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queue = append(a.queue, commit)
	if !a.sending {
		a.sending = true
		go func() {
			for batch := a.next(); len(batch) > 0; batch = a.next() {
				a.send(batch)
			}
		}()
	}
}

// next takes a batch. A sender that gets none is retired.
func (a *appender) next() []*Commit {
	a.mu.Lock()
	defer a.mu.Unlock()
	n := 0
	for size := 0; n < min(len(a.queue), maxBatchCount) && size < maxBatchBytes; n++ {
		size += a.queue[n].size
	}
	batch := slices.Clone(a.queue[:n])
	a.queue, a.sending = slices.Delete(a.queue, 0, n), n > 0
	return batch
}

// send finishes every commit of the batch.
func (a *appender) send(batch []*Commit) {
	var response *checkpointv1.AppendResponse
	var err error
	for tries, again := newAttempts(), true; again; {
		if batch = slices.DeleteFunc(batch, abandoned); len(batch) == 0 {
			return
		}
		request := &checkpointv1.AppendRequest{Appends: make([]*checkpointv1.Append, len(batch))}
		for i, commit := range batch {
			request.Appends[i] = commit.append
		}
		again, err = tries.try(context.Background(), func(ctx context.Context) (err error) {
			response, err = a.service.Append(ctx, request)
			return err
		})
	}
	for i, commit := range batch {
		switch {
		case err == nil:
			commit.finish(response.Receipts[i], nil)
		case len(batch) == 1:
			commit.finish(nil, fmt.Errorf("append to %s of task %s: %w", commit.append.GetStream().GetName(), commit.append.GetStream().GetTaskId(), err))
		default:
			// One of them is malformed or too large. Alone, the others go through.
			a.send([]*Commit{commit})
		}
	}
}

func abandoned(commit *Commit) bool {
	err := commit.ctx.Err()
	if err != nil {
		commit.finish(nil, err)
	}
	return err != nil
}
