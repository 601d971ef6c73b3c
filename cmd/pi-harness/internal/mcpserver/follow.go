package mcpserver

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/history"
	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	// Both are under the minute after which many clients give a call up.
	usualWait   = 30
	longestWait = 50

	progressBytes = 8 << 10
)

// taskView is as much of a task as a model needs.
type taskView struct {
	ID       string   `json:"id"`
	Goal     string   `json:"goal"`
	State    string   `json:"state"`
	Ended    bool     `json:"ended"`
	Waits    []string `json:"waits,omitempty" jsonschema:"What it waits for, and what the user can do about that."`
	Verdict  string   `json:"verdict,omitempty" jsonschema:"Whether the result is verified, and why or why not."`
	Summary  string   `json:"summary,omitempty"`
	Failure  string   `json:"failure,omitempty"`
	Attempts string   `json:"attempts,omitempty" jsonschema:"How its attempts compare, if it has several."`
	Spent    string   `json:"spent"`
}

func viewOf(task *harnessv1.Task) taskView {
	view := taskView{
		ID: task.GetId(), Goal: terminal.Brief(task.GetGoal(), 200), State: render.State(task.GetState()).Text, Ended: task.GetState().Ended(),
		Summary: history.Clip(task.GetResult().GetSummary(), progressBytes), Failure: history.Clip(task.GetFailure().GetMessage(), progressBytes),
		Verdict: insight.Verdict(task), Spent: render.Spending(task.GetUsage()),
	}
	var attempts strings.Builder
	render.Attempts(terminal.NewPrinter(&attempts), task)
	view.Attempts = strings.TrimSpace(attempts.String())
	for _, wait := range task.GetWaits() {
		parts := []string{wait.GetMessage(), wait.GetTool(), wait.GetArguments(), render.NextStep(task, wait)}
		view.Waits = append(view.Waits, history.Clip(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n"), progressBytes))
	}
	return view
}

type followInput struct {
	ID          string `json:"id"`
	AfterSeq    int64  `json:"after_seq,omitempty" jsonschema:"The last call's next_after_seq."`
	WaitSeconds int    `json:"wait_seconds,omitempty" jsonschema:"From 1 to 50. The default is 30."`
}

type followOutput struct {
	Task         taskView `json:"task"`
	Progress     string   `json:"progress"`
	NextAfterSeq int64    `json:"next_after_seq"`
}

func (h Harness) follow(ctx context.Context, in followInput) (followOutput, error) {
	request := &harnessv1.GetTaskRequest{Id: in.ID}
	before, err := h.Client.Tasks.GetTask(ctx, request)
	if err != nil {
		return followOutput{}, err
	}
	waiting, stop := context.WithTimeout(ctx, time.Duration(min(max(cmp.Or(in.WaitSeconds, usualWait), 1), longestWait))*time.Second)
	defer stop()
	var text strings.Builder
	progress, seq := render.NewProgress(terminal.NewPrinter(&text)), in.AfterSeq
	for item, err := range h.Client.Watch(waiting, in.ID, seq, false) {
		if waiting.Err() != nil {
			break
		} else if err != nil {
			return followOutput{}, err
		}
		event := item.GetEvent()
		progress.Event(event)
		seq = event.GetSeq()
		if seq == before.GetLastSeq() && forAPerson(before.GetWaits()) ||
			seq > before.GetLastSeq() && (forAPerson(event.GetTaskWaits().GetWaits()) || event.GetTaskEnd() != nil) {
			break
		}
	}
	task, err := h.Client.Tasks.GetTask(ctx, request)
	return followOutput{Task: viewOf(task), Progress: history.Clip(text.String(), progressBytes), NextAfterSeq: seq}, err
}

func forAPerson(waits []*harnessv1.Wait) bool {
	return slices.ContainsFunc(waits, func(wait *harnessv1.Wait) bool {
		return wait.GetKind() == harnessv1.WaitKind_WAIT_KIND_APPROVAL || wait.GetKind() == harnessv1.WaitKind_WAIT_KIND_INPUT
	})
}
