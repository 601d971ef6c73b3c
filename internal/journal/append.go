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
	// maxSenders lets one batch travel while another commits. More would only make the batches smaller.
	maxSenders    = 2
	maxBatchBytes = 4 << 20
	maxBatchCount = 512
)

// Commit is an append on its way.
type Commit struct {
	ctx    context.Context
	append *checkpointv1.Append
	stream streamKey
	size   int

	done    chan struct{}
	receipt *checkpointv1.Receipt
	err     error
}

type streamKey struct{ task, name string }

// Append queues a write and returns at once. A stream's appends are applied in the order of the calls, and each
// is sent again until it is answered or ctx ends. The caller must not change it afterwards, and bounds the
// queue by waiting for its commits.
func (c *Client) Append(ctx context.Context, write *checkpointv1.Append) *Commit {
	commit := &Commit{
		ctx:    ctx,
		append: write,
		stream: streamKey{write.GetStream().GetTaskId(), write.GetStream().GetName()},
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

// appender batches appends. A stream is in one batch at a time, which keeps its order whichever replica answers.
type appender struct {
	service checkpointv1.JournalServiceClient

	mu      sync.Mutex
	queue   []*Commit
	busy    map[streamKey]bool
	senders int
}

func (a *appender) add(commit *Commit) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queue = append(a.queue, commit)
	if a.senders < maxSenders && !a.busy[commit.stream] {
		a.senders++
		go func() {
			for batch := a.next(nil); len(batch) > 0; batch = a.next(batch) {
				a.send(slices.Clone(batch))
			}
		}()
	}
}

// next frees the streams of the batch just sent and takes another. A sender that gets none is retired.
func (a *appender) next(sent []*Commit) (batch []*Commit) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, commit := range sent {
		delete(a.busy, commit.stream)
	}
	size := 0
	a.queue = slices.DeleteFunc(a.queue, func(commit *Commit) bool {
		if a.busy[commit.stream] || size >= maxBatchBytes || len(batch) == maxBatchCount {
			return false
		}
		batch, size = append(batch, commit), size+commit.size
		return true
	})
	for _, commit := range batch {
		a.busy[commit.stream] = true
	}
	if len(batch) == 0 {
		a.senders--
	}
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
			commit.finish(nil, fmt.Errorf("append to %s of task %s: %w", commit.stream.name, commit.stream.task, err))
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
