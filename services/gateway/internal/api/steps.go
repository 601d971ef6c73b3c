package api

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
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
	found, err := stepAmong(t.stepEvents(ctx, task, number, session), task.GetId(), number, session)
	if status.Code(err) == codes.NotFound {
		// It takes the whole journal to say which steps there are instead.
		return stepAmong(t.Store.Events(ctx, tenant(ctx), task.GetId(), session, 0), task.GetId(), number, session)
	}
	return found, err
}

func stepAmong(events iter.Seq2[*harnessv1.Event, error], id string, number int32, session string) (step, error) {
	open, finished, last := map[string]step{}, map[string]step{}, int32(0)
	for event, err := range events {
		if err != nil {
			return step{}, aboutTask(id, err)
		}
		if event.GetStepEnd() != nil {
			last = max(last, event.GetStep())
		}
		if event.GetStep() != number {
			continue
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
	case last == 0:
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
