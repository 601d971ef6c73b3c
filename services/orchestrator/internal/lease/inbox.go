package lease

import (
	"fmt"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
)

type inbox struct {
	arrived sleep.Notifier
	// hinted is the last commit whose receipt led to a fetch.
	hinted atomic.Pointer[journal.Commit]

	mu                       sync.Mutex
	waiting                  []*mailv1.Mail
	fetched, taken, consumed int64
	fetching, again          bool
	watch                    func(*mailv1.Mail)
}

// Mail takes the letters that have arrived, in order.
func (l *Lease) Mail() []*mailv1.Mail {
	in := &l.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	letters := in.waiting
	in.waiting, in.taken = nil, in.fetched
	return letters
}

// PutBack leaves the last n letters that Mail took unconsumed, for the stream's next owner.
func (l *Lease) PutBack(n int) {
	l.inbox.mu.Lock()
	defer l.inbox.mu.Unlock()
	l.inbox.taken -= int64(n)
}

// Rewind forgets what has not been flushed, and returns the letters that no commit has consumed. Later writes consume
// none of them.
func (l *Lease) Rewind() ([]*mailv1.Mail, error) {
	l.mu.Lock()
	l.unsent = nil
	l.mu.Unlock()
	l.inbox.consume()
	if _, err := l.Sync(); err != nil {
		return nil, err
	}
	var unread []*mailv1.Mail
	for request := (&checkpointv1.ReadInboxRequest{Stream: l.Stream}); ; {
		page, err := l.client.Journal.ReadInbox(l.ctx, request)
		if err != nil || len(page.GetInbox()) == 0 {
			return unread, err
		}
		for _, letter := range page.GetInbox() {
			mail := &mailv1.Mail{}
			if err := proto.Unmarshal(letter.GetMail(), mail); err != nil {
				return nil, fmt.Errorf("read letter %d: %w", letter.GetNumber(), err)
			}
			unread, request.AfterNumber = append(unread, mail), letter.GetNumber()
		}
	}
}

// Arrived has a value after mail arrives.
func (l *Lease) Arrived() <-chan struct{} { return l.inbox.arrived }

// Watch shows f each letter that is waiting or arrives, until the next call. f must not block.
func (l *Lease) Watch(f func(*mailv1.Mail)) {
	in := &l.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	in.watch = f
	for _, mail := range in.waiting {
		f(mail)
	}
}

// FetchMail fetches new mail in the background.
func (l *Lease) FetchMail() {
	in := &l.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	in.again = true
	if !in.fetching {
		in.fetching = true
		go l.fetch()
	}
}

func (l *Lease) fetch() {
	for in := &l.inbox; ; {
		in.mu.Lock()
		wanted, after := in.again, in.fetched
		in.again, in.fetching = false, wanted
		in.mu.Unlock()
		if !wanted {
			return
		}
		// After an error the next heartbeat nudges again.
		if reply, err := l.client.Journal.ReadInbox(l.ctx, &checkpointv1.ReadInboxRequest{Stream: l.Stream, AfterNumber: after}); err == nil {
			l.deliver(reply.GetInbox())
		}
	}
}

func (l *Lease) deliver(letters []*checkpointv1.Letter) {
	in := &l.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, letter := range letters {
		mail := &mailv1.Mail{}
		if err := proto.Unmarshal(letter.GetMail(), mail); err != nil {
			l.lose(fmt.Errorf("read letter %d: %w", letter.GetNumber(), err))
			return
		}
		in.waiting, in.fetched = append(in.waiting, mail), letter.GetNumber()
		if in.watch != nil {
			in.watch(mail)
		}
		in.arrived.Notify()
	}
}

func (in *inbox) unconsumed() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.taken > in.consumed
}

func (in *inbox) consume() int64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.consumed = in.taken
	return in.consumed
}
