package chaos

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/chaos/check"
)

// attemptTime is how long the user stays with a gateway that says nothing.
const attemptTime = 10 * time.Second

var (
	jobName   = regexp.MustCompile(`job\d+`)
	jobCount  atomic.Int64
	nextTaker atomic.Int64
)

// work is a task to submit and the model that goes with it.
type work struct {
	spec   *harnessv1.TaskSpec
	script scripted.Script
	// quiet is how long it is expected to go without an event.
	quiet time.Duration
	// forkAt, if set, is the step from which the campaign forks the task once it has ended.
	forkAt int32
}

// workload makes work for the job of that name.
type workload func(w *world, job string) work

// job is one task as its user follows it. The user has only the generated API stubs, and reconnects by hand.
type job struct {
	work
	name, id string
	// actsAs is the name under which the outside records its effects: its own, or for a fork its parent's.
	actsAs string
	// ended is closed when the task's stream has ended, or has been silent for too long.
	ended chan struct{}

	mu       sync.Mutex
	streamed []*harnessv1.Event
	served   []check.Served
}

func (w *world) answer(r *scripted.Request) scripted.Reply {
	// A fork has its parent's brief, and its own name in a later message.
	var name string
	for _, message := range r.Messages {
		if message.Role == scripted.User {
			name = cmp.Or(jobName.FindString(message.Text), name)
		}
	}
	found, ok := w.jobs.Load(name)
	if !ok {
		return scripted.HTTPError(400, "no script for this task")
	}
	j := found.(*job)
	reply := j.script(r)
	if meddle := w.meddle.Swap(nil); meddle != nil {
		reply = (*meddle)(reply)
	}
	if reply.Status != 0 {
		return reply
	}
	// Each reply bills another number of tokens, by which the checker knows it again.
	j.mu.Lock()
	defer j.mu.Unlock()
	j.served = append(j.served, check.Served{Input: int64(r.Tokens()), Output: int64(len(j.served) + 1)})
	return reply.Using(r.Tokens(), len(j.served))
}

func (w *world) anyGateway() harnessv1.TaskServiceClient {
	return w.gateways[int(nextTaker.Add(1))%len(w.gateways)].Tasks
}

func passing(err error) bool {
	return slices.Contains([]codes.Code{codes.Unavailable, codes.DeadlineExceeded, codes.Canceled}, status.Code(err))
}

// insist makes a request of one gateway after another until it is answered.
func insist[Reply any](w *world, request func(context.Context, harnessv1.TaskServiceClient) (Reply, error)) (Reply, error) {
	for deadline := time.Now().Add(patience); ; {
		ctx, cancel := context.WithTimeout(w.Context(), attemptTime)
		reply, err := request(ctx, w.anyGateway())
		cancel()
		if !passing(err) || time.Now().After(deadline) || !pause(w.Context(), 50*time.Millisecond) {
			return reply, err
		}
	}
}

// submit returns once the task is acknowledged, and follows it from then on.
func (w *world) submit(load workload) *job {
	j := newJob()
	j.work, j.actsAs = load(w, j.name), j.name
	j.spec.Goal, j.spec.RequestId = "Do "+j.name+".", j.name
	return w.create(j, func(ctx context.Context, tasks harnessv1.TaskServiceClient) (*harnessv1.Task, error) {
		return tasks.CreateTask(ctx, j.spec)
	})
}

// fork is submit for a fork, which has its parent's script.
func (w *world) fork(parent *job) *job {
	j := newJob()
	j.work, j.actsAs = parent.work, parent.actsAs
	request := &harnessv1.ForkTaskRequest{Id: parent.id, Step: parent.forkAt, Instruction: "Go on as " + j.name + ".", RequestId: j.name}
	return w.create(j, func(ctx context.Context, tasks harnessv1.TaskServiceClient) (*harnessv1.Task, error) {
		return tasks.ForkTask(ctx, request)
	})
}

func newJob() *job { return &job{name: fmt.Sprint("job", jobCount.Add(1)), ended: make(chan struct{})} }

func (w *world) create(j *job, request func(context.Context, harnessv1.TaskServiceClient) (*harnessv1.Task, error)) *job {
	w.jobs.Store(j.name, j)
	task, err := insist(w, request)
	assert.NoError(w, err, "submit %s", j.name)
	j.id = task.GetId()
	go w.follow(j)
	w.Cleanup(func() { <-j.ended })
	return j
}

func (w *world) follow(j *job) {
	defer close(j.ended)
	for heard, count := time.Now(), 0; time.Since(heard) < patience+j.quiet && pause(w.Context(), 20*time.Millisecond); {
		err := w.watch(j)
		if errors.Is(err, io.EOF) {
			return
		} else if !passing(err) {
			w.Errorf("watch %s: %v", j.name, err)
			return
		}
		if now := len(j.events()); now > count {
			heard, count = time.Now(), now
		}
	}
}

func (w *world) watch(j *job) error {
	ctx, cancel := context.WithTimeout(w.Context(), attemptTime)
	defer cancel()
	request := &harnessv1.WatchEventsRequest{Id: j.id}
	if seen := j.events(); len(seen) > 0 {
		request.AfterSeq = seen[len(seen)-1].GetSeq()
	}
	stream, err := w.anyGateway().WatchEvents(ctx, request)
	for err == nil {
		var item *harnessv1.WatchEventsResponse
		item, err = stream.Recv()
		if item.GetEvent() != nil {
			j.mu.Lock()
			j.streamed = append(j.streamed, item.GetEvent())
			j.mu.Unlock()
			w.rejectRepeats(j, item.GetEvent().GetTaskWaits().GetWaits())
		}
	}
	return err
}

// rejectRepeats is the person who is asked whether a call that might repeat an effect may be made.
func (w *world) rejectRepeats(j *job, waits []*harnessv1.Wait) {
	for _, wait := range waits {
		if wait.GetKind() == harnessv1.WaitKind_WAIT_KIND_APPROVAL {
			// A second try may find the wait answered. One that stays open shows as a task that never ends.
			_, _ = insist(w, func(ctx context.Context, tasks harnessv1.TaskServiceClient) (*harnessv1.Task, error) {
				return tasks.RejectTask(ctx, &harnessv1.DecideRequest{Id: j.id, WaitId: wait.GetId()})
			})
		}
	}
}

// events returns what has been streamed so far, of the given types if any are given.
func (j *job) events(types ...string) []*harnessv1.Event {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(j.streamed), func(event *harnessv1.Event) bool {
		return len(types) > 0 && !slices.Contains(types, event.GetType())
	})
}

// executor names the one that gave the job's newest result.
func (j *job) executor() (name string) {
	for _, event := range j.events("tool.result") {
		if moved := event.GetToolResult().GetExecutor(); moved != "" {
			name = moved
		}
	}
	return name
}

func (w *world) task(j *job) *harnessv1.Task {
	task, err := insist(w, func(ctx context.Context, tasks harnessv1.TaskServiceClient) (*harnessv1.Task, error) {
		return tasks.GetTask(ctx, &harnessv1.GetTaskRequest{Id: j.id})
	})
	require.NoError(w, err)
	return task
}

func (w *world) patch(j *job) string {
	diff, err := insist(w, func(ctx context.Context, tasks harnessv1.TaskServiceClient) (*harnessv1.GetDiffResponse, error) {
		return tasks.GetDiff(ctx, &harnessv1.GetDiffRequest{Id: j.id})
	})
	assert.NoError(w, err, j.name)
	return string(diff.GetPatch())
}

func (w *world) listEvents(j *job) (events []*harnessv1.Event) {
	for page := (&harnessv1.ListEventsResponse{More: true}); page.GetMore(); {
		request := &harnessv1.ListEventsRequest{Id: j.id, AfterSeq: page.GetNextAfterSeq()}
		var err error
		page, err = insist(w, func(ctx context.Context, tasks harnessv1.TaskServiceClient) (*harnessv1.ListEventsResponse, error) {
			return tasks.ListEvents(ctx, request)
		})
		require.NoError(w, err)
		events = append(events, page.GetEvents()...)
	}
	return events
}

// copies counts the server's tasks by the job that they are for.
func (w *world) copies() map[string]int {
	counts := map[string]int{}
	for request := (&harnessv1.ListTasksRequest{}); ; {
		page, err := insist(w, func(ctx context.Context, tasks harnessv1.TaskServiceClient) (*harnessv1.ListTasksResponse, error) {
			return tasks.ListTasks(ctx, request)
		})
		require.NoError(w, err)
		for _, task := range page.GetTasks() {
			counts[task.GetSpec().GetRequestId()]++
		}
		request.PageToken = page.GetNextPageToken()
		if request.PageToken == "" {
			return counts
		}
	}
}

// undisturbed runs a workload to its end, and returns its patch.
func (w *world) undisturbed(load workload) string { return w.referencePatch(w.submit(load)) }

func (w *world) referencePatch(j *job) string {
	<-j.ended
	patch := w.patch(j)
	require.Empty(w, w.judge(j, patch, w.copies()))
	require.NotEmpty(w, patch)
	return patch
}

// judge waits for a job's end, and returns the invariants that it breaks.
func (w *world) judge(j *job, undisturbed string, copies map[string]int) []check.Violation {
	<-j.ended
	j.mu.Lock()
	served := slices.Clone(j.served)
	j.mu.Unlock()
	listed := w.listEvents(j)
	violations := check.Task(check.Run{
		Name: j.name + " (" + j.id + ")", Task: w.task(j), Copies: copies[j.name], Streamed: j.events(), Listed: listed,
		Patch: w.patch(j), Undisturbed: undisturbed, Effects: w.outside.effectsOf(j.actsAs, "pi-harness/"+j.id), Served: served,
	})
	if len(violations) > 0 {
		var journal bytes.Buffer
		for _, event := range listed {
			fmt.Fprintln(&journal, protojson.MarshalOptions{}.Format(event))
		}
		assert.NoError(w, os.WriteFile(filepath.Join(w.Dir, j.name+".jsonl"), journal.Bytes(), 0o600))
	}
	return violations
}
