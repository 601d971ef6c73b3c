package eval

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/remoterun"
	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Run is one variant's attempt at one task.
type Run struct {
	Task    string `json:"task"`
	Variant string `json:"variant"`
	Repeat  int    `json:"repeat"`
	Solved  bool   `json:"solved"`
	// Failure is CLASS/REASON for a task that failed, "cancelled", or "hidden_tests" for a result that they refused.
	Failure string `json:"failure,omitempty"`
	// Detail is the failure's message, or the end of the hidden tests' output.
	Detail string `json:"detail,omitempty"`

	TaskID      string `json:"task_id"`
	JudgeTaskID string `json:"judge_task_id,omitempty"`

	// CostUSD is nil if a model has no price.
	CostUSD *float64 `json:"cost_usd"`
	// Estimated is set if the tokens or the price of any request are estimates.
	Estimated     bool     `json:"estimated,omitempty"`
	Tokens        int64    `json:"tokens"`
	Seconds       float64  `json:"seconds"`
	Interventions int      `json:"interventions"`
	Models        []string `json:"models"`
	// Earlier says that its agents had finished before this command began.
	Earlier bool `json:"-"`

	base, result string
}

// unfairReasons are those of failures that say nothing about a variant.
var unfairReasons = []string{
	failure.Configuration, failure.ModelAuth, failure.ModelNoQuota, failure.ModelUnreachable, failure.ModelUnavailable, failure.ModelRateLimited,
	failure.ModelCredit, failure.Unavailable, failure.Internal, "check_unrunnable", "quota_tenant", "crash_loop",
}

func unfair(task *harnessv1.Task) bool {
	reason := task.GetFailure().GetReason()
	return slices.Contains(unfairReasons, reason) || reason == failure.ModelRejected && task.GetUsage().GetSteps() == 0
}

func (e *Evaluation) do(ctx context.Context, run *Run, task *Task, variant *Variant, source *harnessv1.Source) (err error) {
	spec := variant.Spec(e.Suite)
	spec.Goal, spec.Acceptance, spec.Pool, spec.Source = task.Goal, task.Accept, e.Pool, proto.CloneOf(source)
	spec.Labels = map[string]string{"eval": e.ID, "eval-task": task.ID, "eval-variant": variant.Name, "eval-repeat": strconv.Itoa(run.Repeat)}
	spec.Source.Snapshot, err = variant.Files.over(ctx, e.Store, source.GetSnapshot())
	if err != nil {
		return err
	}
	spec.RequestId = "eval-" + remoterun.Fingerprint(spec)
	ended, err := e.work(ctx, run, spec)
	if err != nil {
		return err
	}

	usage := ended.GetUsage()
	run.Tokens = insight.Tokens(usage)
	run.Seconds = ended.GetEndTime().AsTime().Sub(ended.GetCreateTime().AsTime()).Seconds()
	run.Estimated = usage.GetEstimatedRequests() > 0
	if !usage.GetUnpriced() {
		run.CostUSD = new(usage.GetCostUsd())
	}
	switch cause := ended.GetFailure(); {
	case unfair(ended):
		return fmt.Errorf("task %s stopped for a reason that is not the agents': %s", ended.GetId(), cause.GetMessage())
	case ended.GetState() == harnessv1.TaskState_TASK_STATE_CANCELLED:
		run.Failure = "cancelled"
		return nil
	case ended.GetState() == harnessv1.TaskState_TASK_STATE_FAILED:
		class := strings.ToLower(strings.TrimPrefix(cause.GetClass().String(), "FAILURE_CLASS_"))
		run.Failure, run.Detail = class+"/"+cause.GetReason(), cause.GetMessage()
		return nil
	}

	run.base = source.GetSnapshot()
	run.result, err = carry(ctx, e.Store, run.base, ended.GetBaseSnapshot(), ended.GetResult().GetVerification().GetSnapshot())
	if err != nil {
		return err
	}
	verdict, err := e.judge(ctx, task, source, candidate{name: ended.GetId(), tree: run.result, model: variant.Model})
	run.Solved, run.JudgeTaskID = verdict.Passed, verdict.TaskID
	if !verdict.Passed {
		run.Failure, run.Detail = "hidden_tests", verdict.Output
	}
	return err
}

// work submits a task, or finds it again, and follows it to its end.
func (e *Evaluation) work(ctx context.Context, run *Run, spec *harnessv1.TaskSpec) (*harnessv1.Task, error) {
	task, err := e.Client.Submit(ctx, spec)
	if err != nil {
		return nil, err
	}
	run.TaskID, run.Earlier = task.GetId(), task.GetEndTime() != nil && !unfair(task)
	if unfair(task) && task.GetUsage().GetSteps() > 0 {
		if err := e.resume(ctx, task); err != nil {
			return nil, err
		}
	} else if unfair(task) {
		// It has spent nothing, and a new task takes up whatever has been put right in the configuration.
		spec = proto.CloneOf(spec)
		spec.RequestId = "eval-after-" + task.GetId()
		return e.work(ctx, run, spec)
	}

	var lastEnd *harnessv1.TaskEnd
	waits := map[string]bool{}
	for item, err := range e.Client.Watch(ctx, run.TaskID, 0, false) {
		if err != nil {
			return nil, err
		}
		switch event := item.GetEvent(); payload := event.GetPayload().(type) {
		case *harnessv1.Event_SessionStart:
			run.uses(payload.SessionStart.GetModel())
		case *harnessv1.Event_ModelChange:
			run.uses(payload.ModelChange.GetModel())
		case *harnessv1.Event_TaskSteer, *harnessv1.Event_TaskDecide:
			run.Interventions++
		case *harnessv1.Event_TaskHalt:
			if payload.TaskHalt.GetState() != harnessv1.TaskState_TASK_STATE_FAILED {
				run.Interventions++
			}
		case *harnessv1.Event_TaskEnd:
			lastEnd = payload.TaskEnd
		case *harnessv1.Event_TaskResume:
			// A pause or a cancellation has been counted, and an unfair failure is resumed by the evaluation.
			if cause := lastEnd.GetFailure(); cause != nil && !slices.Contains(unfairReasons, cause.GetReason()) {
				run.Interventions++
			}
		case *harnessv1.Event_TaskWaits:
			open := payload.TaskWaits.GetWaits()
			if event.GetSeq() <= task.GetLastSeq() {
				open = nil
			}
			e.announce(run.TaskID, open, waits)
		}
		if item.GetEvent().GetSeq() == task.GetLastSeq() {
			e.announce(run.TaskID, task.GetWaits(), waits)
		}
	}
	return e.Client.Wait(ctx, run.TaskID)
}

// announce tells of the waits that are not yet among those told.
func (e *Evaluation) announce(taskID string, waits []*harnessv1.Wait, told map[string]bool) {
	for _, wait := range waits {
		if !told[wait.GetId()] {
			told[wait.GetId()] = true
			e.tell(func() { e.OnWait(taskID, wait) })
		}
	}
}

// resume returns once the task has moved on from its failure.
func (e *Evaluation) resume(ctx context.Context, failed *harnessv1.Task) error {
	task, err := e.Client.Tasks.ResumeTask(ctx, &harnessv1.ResumeTaskRequest{Id: failed.GetId()})
	for err == nil && task.GetLastSeq() == failed.GetLastSeq() {
		time.Sleep(100 * time.Millisecond)
		task, err = e.Client.Tasks.GetTask(ctx, &harnessv1.GetTaskRequest{Id: failed.GetId()})
	}
	return err
}

func (r *Run) uses(model *harnessv1.ModelSettings) {
	if id := model.GetModel(); id != "" && !slices.Contains(r.Models, id) {
		r.Models = append(r.Models, id)
	}
}
