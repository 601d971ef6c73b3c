package console

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/piharness/pi-harness/internal/core/insight"
	"github.com/piharness/pi-harness/internal/core/insight/gather"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/rest"
)

const (
	// A gateway keeps the traces of this many tasks, each until nobody has looked at it for keepTrace.
	keptTraces = 64
	keepTrace  = time.Minute
)

// traces keeps the traces of the tasks that people are looking at, so that an update reads only the new events.
// It is only a cache: any gateway can answer any request.
type traces struct {
	api  harnessv1.TaskServiceClient
	kept *lru.Cache[string, *keptTrace]
}

type keptTrace struct {
	mu sync.Mutex
	// task is the state that the trace has caught up with.
	task   *harnessv1.Task
	trace  *insight.Trace
	expiry *time.Timer
}

func newTraces(api harnessv1.TaskServiceClient) traces {
	kept, _ := lru.New[string, *keptTrace](keptTraces) // It refuses only a size that is not positive.
	return traces{api, kept}
}

// view cuts a trace down to what a page draws.
type view func(*harnessv1.Task, *insight.Trace, *http.Request) (any, error)

// serve answers with a view of the task in the request's path, if the caller may see that task.
func (t traces) serve(draw view) func(*http.Request) (any, error) {
	return func(r *http.Request) (any, error) {
		ctx := rest.AsCaller(r)
		task, err := t.api.GetTask(ctx, &harnessv1.GetTaskRequest{Id: strings.ToValidUTF8(r.PathValue("id"), "?")})
		if err != nil {
			return nil, err
		}
		kept := t.find(task)
		kept.mu.Lock()
		defer kept.mu.Unlock()
		t.postponeExpiry(task.GetId(), kept)
		if task.GetLastSeq() >= kept.trace.Seq {
			if err := gather.CatchUp(ctx, t.api, kept.trace, task); err != nil {
				return nil, err
			}
			kept.task = task
		}
		value, err := draw(kept.task, kept.trace, r)
		if err != nil {
			return nil, err
		}
		// The value points into the trace, so it is encoded before the lock is released.
		encoded, err := json.Marshal(value)
		return json.RawMessage(encoded), err
	}
}

func (t traces) find(task *harnessv1.Task) *keptTrace {
	if kept, ok := t.kept.Get(task.GetId()); ok {
		return kept
	}
	fresh := &keptTrace{trace: insight.NewTrace(task)}
	if earlier, ok, _ := t.kept.PeekOrAdd(task.GetId(), fresh); ok {
		return earlier
	}
	return fresh
}

func (t traces) postponeExpiry(id string, kept *keptTrace) {
	if kept.expiry == nil {
		kept.expiry = time.AfterFunc(keepTrace, func() { t.kept.Remove(id) })
	}
	kept.expiry.Reset(keepTrace)
}
