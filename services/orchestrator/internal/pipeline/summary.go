package pipeline

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

// statusBytes keeps a task small enough to list; the journal has the full text.
const statusBytes = 1000

// Summary returns the task as clients see it.
func (p *Pipeline) Summary() *harnessv1.Task {
	task := &harnessv1.Task{
		State: p.state(), Goal: p.Spec.GetGoal(), Pipeline: cmp.Or(p.plan().GetPipeline(), p.Spec.GetPipeline()),
		UpdateTime: timestamppb.New(p.Now), Limits: p.limits, BaseSnapshot: p.base().GetBaseSnapshot(),
		Result: p.Ended.GetResult(), Failure: p.Ended.GetFailure(), UnconfirmedCalls: p.unconfirmedCalls(),
		LastVerification: p.judged, Setbacks: p.setbacks, Coder: p.coder(), Attempts: p.attemptStatuses(),
	}
	if len(p.revisions) > 1 {
		task.Revisions = statuses(p.revisions)
	}
	if p.Finished() {
		task.EndTime = task.GetUpdateTime()
	}
	for _, stream := range slices.Sorted(maps.Keys(p.waits)) {
		task.Waits = append(task.Waits, p.waits[stream]...)
	}
	for _, n := range p.nodes {
		task.Handoffs = append(task.Handoffs, n.status())
	}
	return task
}

// Finished reports whether the task has succeeded, failed or been cancelled.
func (p *Pipeline) Finished() bool {
	return p.Ended != nil && p.Ended.GetState() != harnessv1.TaskState_TASK_STATE_PAUSED
}

func (n *node) status() *harnessv1.HandoffStatus {
	status := &harnessv1.HandoffStatus{
		Id: n.id, Parent: n.parent.id, Agent: n.agent.GetName(), Phase: n.state.phase(), Round: n.rounds, Revision: n.revision,
		Title: machine.Title(n.handoff.GetSpec()), Summary: machine.Clip(cmp.Or(n.failure().GetMessage(), n.childFailure.GetMessage(), n.summary), statusBytes),
	}
	if n.session != nil {
		status.Session = n.session.name
	}
	for _, before := range n.after {
		status.After = append(status.After, before.id)
	}
	return status
}

func (p *Pipeline) state() harnessv1.TaskState {
	if p.Ended != nil {
		return p.Ended.GetState()
	}
	waiting := len(p.waits[machine.Pipeline]) > 0
	for _, s := range p.sessions {
		if s.active && len(p.waits[s.name]) == 0 {
			return harnessv1.TaskState_TASK_STATE_RUNNING
		}
		waiting = waiting || s.active
	}
	if waiting && p.halt == nil {
		return harnessv1.TaskState_TASK_STATE_WAITING
	}
	return harnessv1.TaskState_TASK_STATE_RUNNING
}

// Spans returns when the task began and each stretch of its sessions' work.
func (p *Pipeline) Spans() (began time.Time, spans []Span) {
	for _, s := range p.sessions {
		spans = append(spans, s.spans...)
	}
	return p.submitted, spans
}
