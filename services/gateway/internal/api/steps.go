package api

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/access"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

// step is what the journal says about one finished step.
type step struct {
	session          string
	before, after    string
	beginSeq, endSeq int64
}

// findStep needs session only when several have finished a step of that number.
func (t *tasks) findStep(ctx context.Context, task *harnessv1.Task, number int32, session string) (step, error) {
	if err := checkName("session", session); err != nil {
		return step{}, err
	}
	id, open, finished := task.GetId(), map[string]step{}, map[string]step{}
	for event, err := range t.stepEvents(ctx, task, number, session) {
		if err != nil {
			return step{}, aboutTask(id, err)
		}
		s := open[event.GetSession()]
		switch payload := event.GetPayload().(type) {
		case *harnessv1.Event_StepBegin:
			s = step{beginSeq: event.GetSeq(), before: payload.StepBegin.GetSnapshot(), after: payload.StepBegin.GetSnapshot()}
		case *harnessv1.Event_CheckpointSave:
			s.after = payload.CheckpointSave.GetSnapshot()
		case *harnessv1.Event_StepEnd:
			s.session, s.endSeq = event.GetSession(), event.GetSeq()
			finished[s.session] = s
		}
		open[event.GetSession()] = s
	}
	switch sessions := slices.Sorted(maps.Keys(finished)); {
	case len(sessions) == 1:
		return finished[sessions[0]], nil
	case len(sessions) > 1:
		return step{}, refuse.Invalid.Errorf("several sessions have a step %d: give one of %s as session", number, strings.Join(sessions, ", "))
	case session != "":
		return step{}, refuse.NotFound.Errorf("session %q of task %s has no finished step %d: `pi-harness trace %[2]s` shows its steps", session, id, number)
	}
	last, err := t.lastFinishedStep(ctx, task)
	if err != nil {
		return step{}, err
	}
	if last == 0 {
		return step{}, refuse.NotFound.Errorf("task %s has not finished a step yet", id)
	}
	return step{}, refuse.NotFound.Errorf("task %s has no finished step %d: its last is %d", id, number, last)
}

func (t *tasks) ForkTask(ctx context.Context, request *harnessv1.ForkTaskRequest) (*harnessv1.Task, error) {
	parent, err := t.get(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	if request.GetStep() < 1 {
		return nil, refuse.Invalid.Errorf("step is missing: give the number of the step to fork from, counting from 1")
	}
	instruction, model := request.GetInstruction(), request.GetModel()
	err = cmp.Or(checkText("instruction", instruction), checkName("request_id", request.GetRequestId()),
		t.checkModel(parent, model), t.checkSource(ctx, parent.GetSpec().GetSource()))
	if err != nil {
		return nil, err
	}
	at, err := t.findStep(ctx, parent, request.GetStep(), request.GetSession())
	if err != nil {
		return nil, err
	}

	point := &harnessv1.ForkPoint{TaskId: parent.GetId(), Seq: at.endSeq, Session: at.session, Step: request.GetStep()}
	mail := []*mailv1.Mail{{Body: &mailv1.Mail_Resume{Resume: &harnessv1.TaskResume{Fork: point, Model: model, By: access.Caller(ctx).GetName()}}}}
	if instruction != "" || model != "" {
		mail = append(mail, &mailv1.Mail{Body: &mailv1.Mail_Steer{Steer: &harnessv1.Steering{Text: instruction, Model: model, Session: at.session, Instruction: true}}})
	}
	spec := proto.CloneOf(parent.GetSpec())
	spec.RequestId = request.GetRequestId()
	fork := &harnessv1.Task{Spec: spec, ForkedFrom: point, Pipeline: parent.GetPipeline(), BaseSnapshot: parent.GetBaseSnapshot()}
	return t.create(ctx, "fork_task", fork, mail...)
}
