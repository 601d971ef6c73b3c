package console

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"weak"

	"github.com/piharness/pi-harness/internal/core/insight"
	"github.com/piharness/pi-harness/internal/core/insight/gather"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
	"github.com/piharness/pi-harness/services/gateway/internal/rest"
)

const (
	// The audit page covers this many of the newest tasks, and the tool calls of fewer.
	auditTasks, auditToolTasks = 1000, 50
	// lineBytes is more than a row of a list can show.
	lineBytes = 160
	topRows   = 12
	keepTrace = time.Minute
)

// views cuts package insight's results down to what a page draws, since a long task's journal is too much to send.
type views struct {
	api harnessv1.TaskServiceClient
	// latest spares a reader of one task from having its journal read again at every click.
	latest *atomic.Pointer[keptTrace]
}

type keptTrace struct {
	task    string
	lastSeq int64
	*insight.Trace
}

// trace takes a task that the caller has just been allowed to see.
func (v views) trace(ctx context.Context, task *harnessv1.Task) (*insight.Trace, error) {
	if kept := v.latest.Load(); kept != nil && kept.task == task.GetId() && kept.lastSeq == task.GetLastSeq() {
		return kept.Trace, nil
	}
	trace, err := gather.Trace(ctx, v.api, task)
	if err != nil {
		return nil, err
	}
	kept := &keptTrace{task.GetId(), task.GetLastSeq(), trace}
	v.latest.Store(kept)
	// A weak pointer keeps the timer from holding a trace that has been replaced.
	expiring := weak.Make(kept)
	time.AfterFunc(keepTrace, func() { v.latest.CompareAndSwap(expiring.Value(), nil) })
	return trace, nil
}

func (v views) ofTrace(view func(*insight.Trace, *http.Request) (any, error)) func(*http.Request) (any, error) {
	return func(r *http.Request) (any, error) {
		ctx := rest.AsCaller(r)
		task, err := v.api.GetTask(ctx, &harnessv1.GetTaskRequest{Id: strings.ToValidUTF8(r.PathValue("id"), "?")})
		if err != nil {
			return nil, err
		}
		trace, err := v.trace(ctx, task)
		if err != nil {
			return nil, err
		}
		return view(trace, r)
	}
}

type stepLine struct {
	Session  string        `json:"session"`
	Number   int32         `json:"step"`
	Intent   string        `json:"intent"`
	Words    string        `json:"words,omitempty"`
	Troubled bool          `json:"troubled,omitempty"`
	Duration time.Duration `json:"duration_ns"`
	Calls    []callLine    `json:"calls,omitempty"`
}

type callLine struct {
	Tool     string        `json:"tool"`
	Subject  string        `json:"subject"`
	Outcome  string        `json:"outcome"`
	Duration time.Duration `json:"duration_ns"`
}

// outlineOf has a line for each step, and the whole of the step asked for, so that a page opens on one read of the journal.
func outlineOf(trace *insight.Trace, r *http.Request) (any, error) {
	lines := make([]stepLine, len(trace.Steps))
	for i, step := range trace.Steps {
		lines[i] = stepLine{step.Session, step.Number, line(step.Intent()), line(step.Words), step.Troubled(), step.End.Sub(step.Start), nil}
		for _, call := range step.Calls {
			lines[i].Calls = append(lines[i].Calls, callLine{line(call.Tool), line(insight.Subject(call.Arguments)), call.Outcome, call.Duration})
		}
	}
	step := findStep(trace, r.FormValue("session"), r.FormValue("step"))
	if step == nil && len(trace.Steps) > 0 {
		step = trace.Steps[len(trace.Steps)-1]
	}
	return map[string]any{"sessions": trace.Sessions, "steps": lines, "step": step}, nil
}

func stepOf(trace *insight.Trace, r *http.Request) (any, error) {
	if step := findStep(trace, r.FormValue("session"), r.PathValue("step")); step != nil {
		return step, nil
	}
	return nil, refuse.NotFound.Errorf("the task has no such step")
}

func findStep(trace *insight.Trace, session, number string) *insight.Step {
	i := slices.IndexFunc(trace.Steps, func(s *insight.Step) bool { return s.Session == session && strconv.Itoa(int(s.Number)) == number })
	if i < 0 {
		return nil
	}
	return trace.Steps[i]
}

func timelineOf(trace *insight.Trace, _ *http.Request) (any, error) {
	timeline := trace.Timeline()
	for i := range timeline.Intervals {
		timeline.Intervals[i].Label = line(timeline.Intervals[i].Label)
	}
	return map[string]any{"start": trace.Start, "timeline": timeline}, nil
}

func costOf(trace *insight.Trace, _ *http.Request) (any, error) {
	type column struct {
		Session string  `json:"session"`
		Step    int32   `json:"step"`
		Tokens  int64   `json:"tokens"`
		CostUSD float64 `json:"cost_usd"`
	}
	columns := make([]column, len(trace.Steps))
	for i, step := range trace.Steps {
		columns[i] = column{step.Session, step.Number, insight.Tokens(step.Usage), step.Usage.GetCostUsd()}
	}
	cost := trace.Cost()
	cost.Steps, cost.Waste = cost.Steps[:min(topRows, len(cost.Steps))], cost.Waste[:min(topRows, len(cost.Waste))]
	for i := range cost.Steps {
		cost.Steps[i].Intent = line(cost.Steps[i].Intent)
	}
	return map[string]any{"cost": cost, "columns": columns}, nil
}

func (v views) audit(r *http.Request) (any, error) {
	ctx := rest.AsCaller(r)
	tasks, err := gather.Tasks(ctx, v.api, &harnessv1.ListTasksRequest{}, auditTasks)
	if err != nil {
		return nil, err
	}
	recent := tasks[:min(len(tasks), auditToolTasks)]
	tools, err := gather.Tools(ctx, v.api, recent)
	return map[string]any{"tasks": insight.SummarizeTasks(tasks), "tools": tools, "tool_tasks": len(recent)}, err
}

func line(text string) string {
	if len(text) <= lineBytes {
		return text
	}
	return strings.ToValidUTF8(text[:lineBytes], "") + "…"
}
