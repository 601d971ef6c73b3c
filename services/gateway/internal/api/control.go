package api

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/core/insight"
	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/access"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

// settleLimit is how long a call waits for the pipeline to act on its mail, so that the task it returns shows it.
const settleLimit = 2 * time.Second

func (t *tasks) CancelTask(ctx context.Context, request *harnessv1.CancelTaskRequest) (*harnessv1.Task, error) {
	return t.control(ctx, request.GetId(), "", func(task *harnessv1.Task) (*mailv1.Mail, error) {
		if task.GetState() != harnessv1.TaskState_TASK_STATE_CANCELLED && task.GetState().Ended() {
			return nil, wrongState(task, "there is nothing to cancel")
		}
		return halt(ctx, harnessv1.TaskState_TASK_STATE_CANCELLED), nil
	})
}

func (t *tasks) PauseTask(ctx context.Context, request *harnessv1.PauseTaskRequest) (*harnessv1.Task, error) {
	return t.control(ctx, request.GetId(), "", func(task *harnessv1.Task) (*mailv1.Mail, error) {
		if task.GetState().Ended() {
			return nil, wrongState(task, "there is nothing to pause")
		}
		return halt(ctx, harnessv1.TaskState_TASK_STATE_PAUSED), nil
	})
}

func halt(ctx context.Context, state harnessv1.TaskState) *mailv1.Mail {
	return &mailv1.Mail{Body: &mailv1.Mail_HaltTask{HaltTask: &harnessv1.TaskHalt{State: state, By: access.Caller(ctx).GetName()}}}
}

func (t *tasks) ResumeTask(ctx context.Context, request *harnessv1.ResumeTaskRequest) (*harnessv1.Task, error) {
	return t.control(ctx, request.GetId(), "", func(task *harnessv1.Task) (*mailv1.Mail, error) {
		switch state := task.GetState(); {
		case state == harnessv1.TaskState_TASK_STATE_SUCCEEDED:
			return nil, wrongState(task, "continue it to ask for more, or fork it from one of its steps")
		case state != harnessv1.TaskState_TASK_STATE_PAUSED && !state.Ended():
			return nil, wrongState(task, "only a paused, failed or cancelled task can be resumed")
		}
		if err := cmp.Or(t.checkNewLimits(task, request.GetLimits()), checkLimitsHelp(task, request.GetLimits())); err != nil {
			return nil, err
		}
		resume := &harnessv1.TaskResume{Limits: request.GetLimits(), By: access.Caller(ctx).GetName()}
		return &mailv1.Mail{Body: &mailv1.Mail_Resume{Resume: resume}}, nil
	})
}

func (t *tasks) SteerTask(ctx context.Context, request *harnessv1.SteerTaskRequest) (*harnessv1.Task, error) {
	var key string
	if request.GetRequestId() != "" {
		key = "steer:" + request.GetRequestId()
	}
	task, err := t.control(ctx, request.GetId(), key, func(task *harnessv1.Task) (*mailv1.Mail, error) {
		if err := t.checkSteering(task, request); err != nil {
			return nil, err
		}
		return &mailv1.Mail{Body: &mailv1.Mail_Steer{Steer: &harnessv1.Steering{
			Text: request.GetText(), Mode: request.GetMode(), Session: request.GetSession(), Model: request.GetModel(), Images: request.GetImages(),
			Edits: request.GetEdits(),
		}}}, nil
	})
	if task.GetState() == harnessv1.TaskState_TASK_STATE_SUCCEEDED && request.GetText() != "" && t.endsInSteering(ctx, task) {
		return nil, wrongState(task, "it finished before the message arrived; continue it with that text")
	}
	return task, err
}

// endsInSteering reports whether a message came after the task's end, and so reached no agent.
func (t *tasks) endsInSteering(ctx context.Context, task *harnessv1.Task) bool {
	page, err := t.read(task.GetId(), journal.Pipeline, task.GetLastSeq()-1).next(ctx, 1)
	return err == nil && len(page.events) > 0 && page.events[0].GetTaskSteer() != nil
}

func (t *tasks) checkSteering(task *harnessv1.Task, request *harnessv1.SteerTaskRequest) error {
	mode, session := request.GetMode(), request.GetSession()
	_, knownMode := harnessv1.SteeringMode_name[int32(mode)]
	isMessage := mode == harnessv1.SteeringMode_STEERING_MODE_UNSPECIFIED || mode == harnessv1.SteeringMode_STEERING_MODE_FOLLOW_UP
	switch {
	case task.GetState() == harnessv1.TaskState_TASK_STATE_SUCCEEDED:
		return wrongState(task, "continue it to ask for more")
	// A conversation that failed has to hear the next message before it is resumed, or it may fail again in the same way.
	case task.GetState().Ended() && !task.GetSpec().GetInteractive():
		return wrongState(task, "resume it or fork it to say more")
	case !knownMode:
		return refuse.Invalid.Errorf("mode %d is not a steering mode", mode)
	case isMessage && strings.TrimSpace(request.GetText()) == "" && request.GetModel() == "" && len(request.GetImages()) == 0:
		return refuse.Invalid.Errorf("text is empty: say what the agents should know")
	case session != "" && !slices.ContainsFunc(task.GetHandoffs(), func(h *harnessv1.HandoffStatus) bool { return h.GetSession() == session }):
		return refuse.NotFound.Errorf("task %s has no session %.100q: its handoffs name its sessions", task.GetId(), session)
	}
	return cmp.Or(checkText("text", request.GetText()), checkImages(request.GetImages()), checkEdits(task, request),
		checkName("request_id", request.GetRequestId()), t.checkModel(task, request.GetModel()))
}

// checkModel refuses a model that the task could not have been submitted with.
func (t *tasks) checkModel(task *harnessv1.Task, model string) error {
	if model == "" {
		return nil
	}
	if err := checkName("model", model); err != nil {
		return err
	}
	if err := t.Harness.CheckRequest(&harnessv1.TaskSpec{Model: model, Limits: task.GetSpec().GetLimits()}, ""); err != nil {
		return refuse.Configuration.Errorf("%v", err)
	}
	return nil
}

func (t *tasks) ApproveTask(ctx context.Context, request *harnessv1.DecideRequest) (*harnessv1.Task, error) {
	return t.decide(ctx, request, true)
}

func (t *tasks) RejectTask(ctx context.Context, request *harnessv1.DecideRequest) (*harnessv1.Task, error) {
	return t.decide(ctx, request, false)
}

func (t *tasks) decide(ctx context.Context, request *harnessv1.DecideRequest, approved bool) (*harnessv1.Task, error) {
	task, err := t.get(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	id, err := intendedApproval(task, request.GetWaitId())
	err = cmp.Or(err, checkText("comment", request.GetComment()))
	if err != nil {
		return nil, err
	}
	if approved && usesOtherUsersDesktop(ctx, task, id) {
		return nil, refuse.Forbidden.Errorf("this call works on the computer of %s, and only they can approve it", task.GetSubmittedBy())
	}
	decision := &harnessv1.Decision{WaitId: id, Approved: approved, Comment: request.GetComment(), By: access.Caller(ctx).GetName()}
	// Two people can both find the wait open. The key lets only the first decision through.
	return t.post(ctx, task, letter{
		key: "decide:" + id, mail: &mailv1.Mail{Body: &mailv1.Mail_Decide{Decide: decision}},
		superseded: refuse.WrongState.Errorf("%s of task %s has already been decided, so this decision was not applied: `pi-harness events %[2]s` shows the one that was", id, task.GetId()),
	})
}

func intendedApproval(task *harnessv1.Task, id string) (string, error) {
	var open []string
	for _, wait := range insight.Approvals(task.GetWaits()) {
		open = append(open, wait.GetId())
	}
	switch {
	case len(open) == 0:
		return "", wrongState(task, "it waits for no approval")
	case slices.Contains(open, id):
		return id, nil
	case id != "":
		return "", refuse.WrongState.Errorf("task %s does not wait for %.100q; it waits for %s", task.GetId(), id, strings.Join(open, ", "))
	case len(open) > 1:
		return "", refuse.Invalid.Errorf("task %s waits for %d approvals: give one of %s as wait_id", task.GetId(), len(open), strings.Join(open, ", "))
	}
	return open[0], nil
}

// control sends the pipeline the mail that compose makes for the task as it stands, and returns the task.
func (t *tasks) control(ctx context.Context, id, key string, compose func(*harnessv1.Task) (*mailv1.Mail, error)) (*harnessv1.Task, error) {
	task, err := t.get(ctx, id)
	if err != nil {
		return nil, err
	}
	mail, err := compose(task)
	if err != nil {
		return nil, err
	}
	return t.post(ctx, task, letter{key: key, mail: mail})
}

// post sends a letter to the task's pipeline, and returns the task once the pipeline has acted on it.
func (t *tasks) post(ctx context.Context, task *harnessv1.Task, l letter) (*harnessv1.Task, error) {
	id := task.GetId()
	l.task, l.stream = id, journal.Pipeline
	if _, err := t.send(ctx, l); err != nil {
		return nil, aboutTask(id, err)
	}

	// The request is durable now, so nothing below may fail it.
	t.awaitPipeline(ctx, id)
	ctx, cancel := context.WithTimeout(ctx, settleLimit)
	defer cancel()
	if newer, err := t.get(ctx, id); err == nil {
		task = newer
	}
	return task, nil
}

func (t *tasks) awaitPipeline(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, settleLimit)
	defer cancel()
	changed := sleep.NewNotifier()
	if stop, err := bus.OnEvents(t.NATS, id, changed.Notify); err == nil {
		defer stop()
	}
	for {
		// Mail that changes nothing causes no notification, hence the short poll.
		head, err := t.Store.Journal.ReadEvents(ctx, &checkpointv1.ReadEventsRequest{Tenant: tenant(ctx), TaskId: id, AfterSeq: math.MaxInt32, Limit: 1})
		if err != nil || !head.GetPipelineHasMail() || changed.Wait(ctx, 50*time.Millisecond) != nil {
			return
		}
	}
}
