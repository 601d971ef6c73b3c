package calls

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/tools/policy"
	"github.com/piharness/pi-harness/internal/tools/tool"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/ledger"
	"github.com/piharness/pi-harness/services/executor/internal/prompt"
	"github.com/piharness/pi-harness/services/executor/internal/replica"
	"github.com/piharness/pi-harness/services/executor/internal/toolset"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

// The weights with which a call takes its attachment's filesLock.
const (
	shared    = 1
	exclusive = 1 << 20
)

// attachment is what the executor holds for one stream.
type attachment struct {
	replica *replica.Replica
	toolset *toolset.Set
	prompts *prompt.Builder
	ledger  *ledger.Client
	// masker hides the operator's secrets, and also the values in this task's --include files.
	masker tool.Masker

	mu       sync.Mutex
	epoch    int64
	lastUsed time.Time
	running  []*call
	finished []*call
	policy   *policy.Policy
	// lastChecked keeps the hooks from running twice when a call is sent again after its commit or approval.
	lastChecked *checkedCall
	// released is closed when the newest release is complete.
	released    chan struct{}
	hasFiles    bool
	suspendedAt time.Time
	// maskShown says that a result has had tool.Mask in it.
	maskShown atomic.Bool
	live      atomic.Pointer[liveOutput]
	guidance  prompt.Guidance

	// filesLock guards what follows.
	filesLock    *semaphore.Weighted
	files        *workspace.Workspace
	dirty        bool
	openFailures int
	fills        diskFills
}

// call is one attempt at a call id.
type call struct {
	id string
	// epoch is the newest that has asked for it.
	epoch int64
	stop  context.CancelCauseFunc
	// ignoreDrain keeps a drain from stopping the call. It reports false if one already has.
	ignoreDrain func() bool

	done     chan struct{}
	response *executorv1.CallResponse
	err      error
	// appended says that it committed the append of the request that started it.
	appended bool
}

// Call starts a call, or joins it if it is already running.
func (d *Dispatcher) Call(ctx context.Context, req *executorv1.CallRequest) (*executorv1.CallResponse, error) {
	if req.CallId == "" {
		return nil, status.Error(codes.InvalidArgument, "the call has no id")
	}
	for {
		a, err := d.attach(req.Caller)
		if err != nil {
			return nil, err
		}
		c := a.find(req.CallId)
		joined := c != nil
		switch {
		case joined:
			c.epoch = req.Caller.Epoch
			a.mu.Unlock()
		case req.SettleOnly:
			a.mu.Unlock()
			return replyWith(a.ledger.Settle(ctx, req))
		case d.replica.Draining.Err() != nil:
			a.mu.Unlock()
			return nil, replica.ErrUnavailable
		default:
			c = a.start(req)
		}
		select {
		case <-c.done:
		case <-ctx.Done():
			return nil, status.FromContextError(ctx.Err()).Err()
		}
		if !joined && c.appended && c.err == nil {
			return &executorv1.CallResponse{Reply: c.response.Reply, Packages: c.response.Packages, Appended: true}, nil
		}
		// An attempt made for another request may have lacked this one's commit, approvals or epoch.
		if !joined || c.response.GetResult() != nil {
			return c.response, c.err
		}
		if c.err != nil && !req.SettleOnly && status.Code(c.err) != codes.Aborted {
			return nil, c.err
		}
	}
}

func (a *attachment) find(id string) *call {
	for _, calls := range [][]*call{a.running, a.finished} {
		if i := slices.IndexFunc(calls, func(c *call) bool { return c.id == id }); i >= 0 {
			return calls[i]
		}
	}
	return nil
}

// admit adds a call to those that are running, and unlocks the attachment. It stops whatever an older epoch left
// running, and the call has to wait for the channels that it returns.
func (a *attachment) admit(parent context.Context, id string, epoch int64) (_ context.Context, _ *call, before []chan struct{}) {
	defer a.mu.Unlock()
	for _, old := range a.running {
		if old.epoch < epoch || old.id == id {
			old.stop(replica.ErrSuperseded)
			before = append(before, old.done)
		}
	}
	if a.released != nil {
		before = append(before, a.released)
	}
	ctx, stop := context.WithCancelCause(parent)
	c := &call{id: id, epoch: epoch, stop: stop, done: make(chan struct{})}
	c.ignoreDrain = context.AfterFunc(a.replica.Draining, func() { stop(replica.ErrDraining) })
	a.running, a.hasFiles = append(a.running, c), true
	return ctx, c, before
}

// start begins a call, and unlocks the attachment.
func (a *attachment) start(req *executorv1.CallRequest) *call {
	ctx, c, before := a.admit(context.Background(), req.CallId, req.Caller.Epoch)
	go func() {
		for _, done := range before {
			<-done
		}
		c.response, c.err = a.execute(ctx, c, req)
		if c.err != nil && ctx.Err() != nil {
			c.err = replica.Stopped(context.Cause(ctx))
		}
		a.retire(c)
	}()
	return c
}

// retire keeps the results that a new owner could still ask for: those of the newest step, and a few more.
// An older call is safe to run again, since it starts from its own snapshot or is in the ledger.
func (a *attachment) retire(c *call) {
	const always, atMost = 4, 64
	c.ignoreDrain()
	c.stop(nil)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.running = slices.DeleteFunc(a.running, func(other *call) bool { return other == c })
	if c.response.GetResult() != nil {
		a.finished = append(a.finished, c)
		step := c.id[:strings.LastIndexByte(c.id, ':')+1]
		for len(a.finished) > atMost || len(a.finished) > always && !strings.HasPrefix(a.finished[0].id, step) {
			a.finished = slices.Delete(a.finished, 0, 1)
		}
	}
	a.lastUsed = time.Now()
	close(c.done)
}

// Release stops a stream's calls and closes its workspace.
func (d *Dispatcher) Release(ctx context.Context, req *executorv1.ReleaseRequest) (*executorv1.ReleaseResponse, error) {
	a, err := d.attach(req.Caller)
	if err != nil {
		return nil, err
	}
	release := a.beginRelease(replica.ErrReleased)
	released := a.released
	a.mu.Unlock()
	go release()
	select {
	case <-released:
		return &executorv1.ReleaseResponse{}, nil
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
}

// beginRelease stops the running calls, and holds back new ones until the function that it returns has run.
func (a *attachment) beginRelease(why error) func() {
	running, earlier, released := slices.Clone(a.running), a.released, make(chan struct{})
	for _, c := range running {
		c.stop(why)
	}
	a.released, a.hasFiles = released, false
	return func() {
		if earlier != nil {
			<-earlier
		}
		for _, c := range running {
			<-c.done
		}
		_ = a.filesLock.Acquire(context.Background(), exclusive) // fails only when its context ends
		a.closeFiles()
		a.filesLock.Release(exclusive)

		a.mu.Lock()
		defer a.mu.Unlock()
		// A call that ended as it was being stopped keeps its result, for whoever settles it.
		a.finished = slices.DeleteFunc(a.finished, func(c *call) bool { return c.response.GetResult().Snapshot == nil })
		if a.released == released {
			a.released = nil
		}
		close(released)
	}
}

func (a *attachment) isIdle(now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	idle := now.Sub(a.lastUsed)
	return len(a.running) == 0 && a.released == nil && (idle > idleWithFiles || !a.hasFiles && idle > idleWithoutFiles)
}

// shouldSuspend is true once for each pause in the session's calls.
func (a *attachment) shouldSuspend(now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	due := a.hasFiles && len(a.running) == 0 && now.Sub(a.lastUsed) > idleWithSandbox && a.suspendedAt.Before(a.lastUsed)
	if due {
		a.suspendedAt = now
	}
	return due
}

func (a *attachment) suspend() {
	if !a.filesLock.TryAcquire(exclusive) {
		return
	}
	defer a.filesLock.Release(exclusive)
	if a.files != nil {
		a.files.Suspend()
	}
}
