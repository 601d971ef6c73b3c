package journal

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
)

const (
	maxBatchBytes = 4 << 20
	maxBatchCount = 512
	// fewWrites is how many may be unanswered while a round trip still costs more time than a batch saves.
	fewWrites = 3
	// earlyTimeout is short, because the batches wait for an early try. A healthy commit takes milliseconds.
	earlyTimeout = 250 * time.Millisecond
)

// A batcher has one batch in flight, and collects new writes for the next while it commits. That keeps the writes in
// order whichever replica answers, and two at a time would only halve the batches. Under a light load there is nothing
// to collect, so a write is also tried at once.
type batcher[Write proto.Message, Answer any] struct {
	// call returns an answer for each write.
	call func(context.Context, []Write) ([]Answer, error)
	// tryEarly, if set, makes a write unless that would put it ahead of one in flight, and reports whether it did.
	tryEarly func(context.Context, Write) (Answer, bool)

	mu      sync.Mutex
	queue   []*pending[Write, Answer]
	sending bool
	// inFlight is the size of the batch that is being sent.
	inFlight int
}

// pending is a write on its way.
type pending[Write, Answer any] struct {
	ctx   context.Context
	write Write
	size  int
	// early waits for the try that was made ahead of its batch, if there was one.
	early sync.WaitGroup

	done   chan struct{}
	answer Answer
	err    error
}

// add returns at once. The write is sent again until it is answered or ctx ends.
func (b *batcher[Write, Answer]) add(ctx context.Context, write Write) *pending[Write, Answer] {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.enqueue(ctx, write)
	if !b.sending {
		b.startSending()
	} else if b.tryEarly != nil && b.inFlight > 0 && b.inFlight+len(b.queue) <= fewWrites {
		p.early.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, earlyTimeout)
			defer cancel()
			if answer, made := b.tryEarly(ctx, write); made {
				p.answer = answer
				close(p.done)
			}
		})
	}
	return p
}

// addWithin is add for a write that may wait that long for another to share its batch.
func (b *batcher[Write, Answer]) addWithin(ctx context.Context, write Write, wait time.Duration) *pending[Write, Answer] {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.enqueue(ctx, write)
	time.AfterFunc(wait, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if !b.sending && !p.Done() {
			b.startSending()
		}
	})
	return p
}

func (b *batcher[Write, Answer]) enqueue(ctx context.Context, write Write) *pending[Write, Answer] {
	p := &pending[Write, Answer]{ctx: ctx, write: write, size: proto.Size(write), done: make(chan struct{})}
	b.queue = append(b.queue, p)
	return p
}

func (b *batcher[Write, Answer]) startSending() {
	b.sending = true
	go func() {
		for batch := b.next(); len(batch) > 0; batch = b.next() {
			b.send(batch)
		}
	}()
}

// next takes a batch. A sender that gets none is retired.
func (b *batcher[Write, Answer]) next() []*pending[Write, Answer] {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := 0
	for size := 0; n < min(len(b.queue), maxBatchCount) && size < maxBatchBytes; n++ {
		size += b.queue[n].size
	}
	batch := slices.Clone(b.queue[:n])
	b.queue, b.sending, b.inFlight = slices.Delete(b.queue, 0, n), n > 0, n
	return batch
}

// send finishes every write of the batch.
func (b *batcher[Write, Answer]) send(batch []*pending[Write, Answer]) {
	var answers []Answer
	var err error
	for tries, again := newAttempts(), true; again; {
		batch = slices.DeleteFunc(batch, (*pending[Write, Answer]).settled)
		if len(batch) == 0 {
			return
		}
		writes := make([]Write, len(batch))
		for i, p := range batch {
			writes[i] = p.write
		}
		again, err = tries.try(context.Background(), func(ctx context.Context) (err error) {
			answers, err = b.call(ctx, writes)
			return err
		})
	}
	for i, p := range batch {
		if err != nil && len(batch) > 1 {
			// One of them is malformed or too large. Alone, the others go through.
			b.send([]*pending[Write, Answer]{p})
			continue
		}
		p.err = err
		if err == nil {
			p.answer = answers[i]
		}
		close(p.done)
	}
}

// settled reports whether the write no longer has to be sent: an early try made it, or its context has ended.
func (p *pending[Write, Answer]) settled() bool {
	p.early.Wait()
	if p.Done() {
		return true
	}
	p.err = p.ctx.Err()
	if p.err != nil {
		close(p.done)
		return true
	}
	return false
}

// Done reports whether the write has been answered or given up.
func (p *pending[Write, Answer]) Done() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// wait returns the answer. After a context's error the write may yet be made.
func (p *pending[Write, Answer]) wait(ctx context.Context) (answer Answer, err error) {
	select {
	case <-p.done:
	case <-ctx.Done():
		err = ctx.Err()
	case <-p.ctx.Done():
		err = p.ctx.Err()
	}
	if p.Done() {
		return p.answer, p.err
	}
	return answer, err
}
