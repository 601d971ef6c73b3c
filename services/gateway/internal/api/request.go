package api

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/core/history"
	"github.com/piharness/pi-harness/internal/model"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

func (t *tasks) GetModelRequest(ctx context.Context, request *harnessv1.GetModelRequestRequest) (*harnessv1.GetModelRequestResponse, error) {
	task, err := t.get(ctx, request.GetId())
	err = cmp.Or(err, checkName("session", request.GetSession()))
	if err != nil {
		return nil, err
	}
	if request.GetStep() < 1 {
		return nil, refuse.Invalid.Errorf("step is missing: give the number of a step, counting from 1")
	}
	session := request.GetSession()
	if session == "" {
		session, err = t.sessionOf(ctx, task, request.GetStep())
		if err != nil {
			return nil, err
		}
	}
	sent, err := history.AtStep(t.Store.Events(ctx, tenant(ctx), task.GetId(), session, 0), request.GetStep())
	if err != nil {
		return nil, aboutTask(task.GetId(), err)
	} else if sent == nil {
		return nil, refuse.NotFound.Errorf("session %q of task %s asked no model in a step %d: `pi-harness trace %[2]s` shows its steps", session, task.GetId(), request.GetStep())
	}
	lineage, err := t.lineage(ctx, task)
	if err != nil {
		return nil, err
	}
	body, err := model.Rebuild(t.Harness, sent.Model, sent.System, sent.Tools, model.CacheKey(lineage, session), sent.Messages)
	return &harnessv1.GetModelRequestResponse{
		Session: session, Model: sent.Model, SystemPrompt: sent.System, Tools: sent.Tools, Messages: sent.Messages, Body: string(body),
	}, err
}

// sessionOf finds the one session that has begun a step of that number, finished or not.
func (t *tasks) sessionOf(ctx context.Context, task *harnessv1.Task, step int32) (string, error) {
	id := task.GetId()
	var sessions []string
	for event, err := range t.stepEvents(ctx, task, step, "") {
		if err != nil {
			return "", err
		}
		if event.GetStepBegin() != nil && !slices.Contains(sessions, event.GetSession()) {
			sessions = append(sessions, event.GetSession())
		}
	}
	switch len(sessions) {
	case 0:
		return "", refuse.NotFound.Errorf("task %s has no step %d: `pi-harness trace %[1]s` shows its steps", id, step)
	case 1:
		return sessions[0], nil
	}
	return "", refuse.Invalid.Errorf("several sessions have a step %d: give one of %s as session", step, strings.Join(sessions, ", "))
}

// lineage is the first task of a line of forks, as far back as deleted tasks let it be followed.
func (t *tasks) lineage(ctx context.Context, task *harnessv1.Task) (string, error) {
	for task.GetForkedFrom() != nil {
		parent, err := t.get(ctx, task.GetForkedFrom().GetTaskId())
		if status.Code(err) == codes.NotFound {
			return task.GetForkedFrom().GetTaskId(), nil
		} else if err != nil {
			return "", err
		}
		task = parent
	}
	return task.GetId(), nil
}
