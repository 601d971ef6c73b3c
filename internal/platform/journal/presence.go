package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/platform/sleep"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

const (
	heartbeat = 700 * time.Millisecond
	// reconnectPause fits several tries into the service's 200 ms of grace.
	reconnectPause = 20 * time.Millisecond
	// maxCalls bounds the Attend calls that are open while none is answered.
	maxCalls  = 4
	leaveWait = 2 * time.Second
)

// Presence keeps one incarnation of a process alive.
type Presence struct {
	service checkpointv1.JournalServiceClient
	onMail  func(*checkpointv1.StreamId)

	process      atomic.Pointer[checkpointv1.Process]
	executors    atomic.Pointer[[]*checkpointv1.Process]
	leaving      atomic.Bool
	unheard      atomic.Bool
	faultReports faultReports

	beatNow    sleep.Notifier
	changed    sleep.Notifier
	registered chan struct{}
	expired    chan struct{}
	stop       context.CancelFunc
	stopped    chan struct{}
	// failure is why the last call ended. It is read only after stopped is closed.
	failure error
}

// Attend registers a new incarnation of the process and keeps it alive until Leave, or until it expires or
// the connection is closed. ctx bounds only the registration, so a process stays alive while it drains.
//
// onMail, which may be nil and must not block, is called at each heartbeat for each of the process's streams
// that has unread mail.
func (c *Client) Attend(ctx context.Context, process *checkpointv1.Process, onMail func(*checkpointv1.StreamId)) (*Presence, error) {
	life, stop := context.WithCancel(context.Background())
	p := &Presence{
		service: c.Journal, onMail: onMail, stop: stop,
		beatNow: sleep.NewNotifier(), changed: sleep.NewNotifier(),
		registered: make(chan struct{}), expired: make(chan struct{}), stopped: make(chan struct{}),
	}
	process = proto.CloneOf(process)
	process.Incarnation = rand.Text()
	p.process.Store(process)
	go p.run(life)

	select {
	case <-p.registered:
		return p, nil
	case <-p.stopped:
		if errors.Is(p.failure, ErrLeaseLost) {
			// The service expired the incarnation before it first answered, for example because that connection was cut.
			return c.Attend(ctx, process, onMail)
		}
		return nil, fmt.Errorf("register with the checkpoint service: %w", p.failure)
	case <-ctx.Done():
		stop()
		<-p.stopped
		return nil, fmt.Errorf("register with the checkpoint service: %w", errors.Join(ctx.Err(), p.failure))
	}
}

// Incarnation names this life of the process.
func (p *Presence) Incarnation() string { return p.process.Load().Incarnation }

// Expired is closed when the service has declared the incarnation dead. Its leases and claims are then void.
func (p *Presence) Expired() <-chan struct{} { return p.expired }

// InTouch is false while the last two heartbeats have gone unanswered.
func (p *Presence) InTouch() bool { return !p.unheard.Load() }

// Executors returns the live executors, draining ones included. The caller must not change the result.
func (p *Presence) Executors() []*checkpointv1.Process { return *p.executors.Load() }

// ExecutorsChanged has a value after the result of Executors changes. It serves one reader.
func (p *Presence) ExecutorsChanged() <-chan struct{} { return p.changed }

// Drain tells the fleet that the process takes nothing new.
func (p *Presence) Drain() {
	process := proto.CloneOf(p.process.Load())
	process.Draining = true
	p.process.Store(process)
	p.beatNow.Notify()
}

// Leave ends the incarnation, which frees whatever it holds. If the service cannot be reached, Leave gives up after two
// seconds, and the incarnation expires for lack of heartbeats.
func (p *Presence) Leave() {
	p.leaving.Store(true)
	p.beatNow.Notify()
	defer time.AfterFunc(leaveWait, p.stop).Stop()
	<-p.stopped
}

// call is one Attend stream.
type call struct {
	number int64
	beat   sleep.Notifier
	cancel context.CancelFunc
}

// answer is a response on a call, or the error that ended it.
type answer struct {
	call     *call
	response *checkpointv1.AttendResponse
	err      error
}

// run opens another call when the newest one ends or no answer comes. An older call stays open until a newer
// one is answered, because closing it would tell a replica that is merely slow that this process died.
func (p *Presence) run(ctx context.Context) {
	var (
		running sync.WaitGroup
		calls   []*call
		newest  int64
		missed  int
		answers = make(chan answer)
		reopen  = time.NewTimer(0)
		ticker  = time.NewTicker(heartbeat)
	)
	defer close(p.stopped)
	defer running.Wait()
	defer p.stop()
	hangUp := func(which func(*call) bool) {
		calls = slices.DeleteFunc(calls, func(c *call) bool {
			if which(c) {
				c.cancel()
			}
			return which(c)
		})
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-reopen.C:
			if len(calls) == maxCalls {
				// No open call can be closed to make room: any of them may be the newest that the service has seen.
				continue
			}
			newest++
			callCtx, cancel := context.WithCancel(ctx)
			c := &call{number: newest, beat: sleep.NewNotifier(), cancel: cancel}
			calls = append(calls, c)
			running.Go(func() { p.exchangeHeartbeats(callCtx, c, answers, &running) })
		case <-ticker.C:
			missed++
			if missed > 1 {
				p.unheard.Store(missed > 2)
				reopen.Reset(0)
			}
			p.beatNow.Notify()
		case <-p.beatNow:
			for _, c := range calls {
				c.beat.Notify()
			}
		case a := <-answers:
			switch {
			case a.err != nil:
				p.failure = a.err
				if p.isPermanent(a.err) {
					return
				}
				hangUp(func(c *call) bool { return c == a.call })
				if a.call.number == newest {
					reopen.Reset(reconnectPause)
				}
			case a.response.Expired:
				p.failure = ErrLeaseLost
				if !p.leaving.Load() {
					close(p.expired)
				}
				return
			default:
				missed = 0
				p.unheard.Store(false)
				hangUp(func(c *call) bool { return c.number < a.call.number })
				p.accept(a.response)
			}
		}
	}
}

// isPermanent reports whether the connection was closed here, or the service refuses to register the process.
func (p *Presence) isPermanent(err error) bool {
	switch status.Code(err) {
	case codes.InvalidArgument, codes.Unauthenticated, codes.PermissionDenied, codes.Unimplemented:
		return p.executors.Load() == nil
	}
	return closedLocally(err)
}

func (p *Presence) accept(response *checkpointv1.AttendResponse) {
	before := p.executors.Swap(&response.Executors)
	if before == nil {
		close(p.registered)
	} else if !slices.EqualFunc(*before, response.Executors, func(a, b *checkpointv1.Process) bool { return proto.Equal(a, b) }) {
		p.changed.Notify()
	}
	if p.onMail != nil {
		for _, stream := range response.Mail {
			p.onMail(stream)
		}
	}
}

// exchangeHeartbeats sends a call's heartbeats and passes on its answers, until it fails or is hung up.
func (p *Presence) exchangeHeartbeats(ctx context.Context, c *call, answers chan<- answer, running *sync.WaitGroup) {
	stream, err := p.service.Attend(ctx)
	if err == nil {
		running.Go(func() {
			// Recv reports why a send failed.
			for stream.Send(&checkpointv1.AttendRequest{Process: p.faultReports.addTo(p.process.Load()), Leave: p.leaving.Load(), Connection: c.number}) == nil {
				select {
				case <-c.beat:
				case <-ctx.Done():
					return
				}
			}
		})
	}
	for {
		var response *checkpointv1.AttendResponse
		if err == nil {
			response, err = stream.Recv()
		}
		if ctx.Err() != nil {
			return
		}
		select {
		case answers <- answer{c, response, err}:
		case <-ctx.Done():
		}
		if err != nil {
			return
		}
	}
}
