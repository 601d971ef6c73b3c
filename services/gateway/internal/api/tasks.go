package api

import (
	"cmp"
	"context"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

type tasks struct {
	harnessv1.UnimplementedTaskServiceServer
	*Backend
}

func (t *tasks) GetTask(ctx context.Context, request *harnessv1.GetTaskRequest) (*harnessv1.Task, error) {
	return t.get(ctx, request.GetId())
}

func (t *tasks) get(ctx context.Context, id string) (*harnessv1.Task, error) {
	if err := checkTaskID(id); err != nil {
		return nil, err
	}
	found, err := t.Store.Journal.GetTask(ctx, &checkpointv1.GetTaskRequest{Tenant: tenant(ctx), Id: id})
	if err != nil {
		return nil, aboutTask(id, err)
	}
	return t.describe(found.GetTask()), nil
}

// aboutTask words a missing task, and another tenant's, the same way everywhere.
func aboutTask(id string, err error) error {
	if status.Code(err) == codes.NotFound {
		return noSuchTask(id)
	}
	return err
}

// describe adds what is worked out on reading.
func (t *tasks) describe(task *harnessv1.Task) *harnessv1.Task {
	task.Waits = append(task.Waits, t.Stalls.waitsOf(task)...)
	task.Health = health(task, t.Harness.SLA, time.Now())
	if task.GetTraceId() != "" {
		task.TraceUrl = strings.ReplaceAll(t.Harness.Observability.TraceURL, "{trace_id}", task.GetTraceId())
	}
	return task
}

func (t *tasks) ListTasks(ctx context.Context, request *harnessv1.ListTasksRequest) (*harnessv1.ListTasksResponse, error) {
	query := &checkpointv1.ListTasksRequest{
		Tenant: tenant(ctx), PageToken: request.GetPageToken(), States: request.GetStates(), Labels: map[string]string{},
		PageSize: request.GetPageSize(), Search: strings.TrimSpace(request.GetSearch()),
	}
	for _, label := range request.GetLabels() {
		key, value, ok := strings.Cut(label, "=")
		if !ok {
			return nil, refuse.Invalid.Errorf("labels has %.100q: write each as KEY=VALUE", label)
		}
		query.Labels[key] = value
	}
	err := cmp.Or(checkNotNegative("page_size", query.GetPageSize()), checkName("page_token", query.GetPageToken()), checkLabels(query.GetLabels()),
		checkName("search", query.GetSearch()))
	if err != nil {
		return nil, err
	}
	page, err := t.Store.Journal.ListTasks(ctx, query)
	for _, task := range page.GetTasks() {
		t.describe(task)
	}
	return &harnessv1.ListTasksResponse{Tasks: page.GetTasks(), NextPageToken: page.GetNextPageToken()}, err
}

func (t *tasks) DeleteTask(ctx context.Context, request *harnessv1.DeleteTaskRequest) (*harnessv1.DeleteTaskResponse, error) {
	task, err := t.get(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	if !task.GetState().Ended() {
		return nil, wrongState(task, "cancel it before deleting it")
	}
	_, err = t.Store.Journal.DeleteTask(ctx, &checkpointv1.DeleteTaskRequest{Tenant: tenant(ctx), Id: task.GetId()})
	if err != nil && status.Code(err) != codes.NotFound {
		return nil, err
	}
	return &harnessv1.DeleteTaskResponse{}, nil
}

func wrongState(task *harnessv1.Task, advice string) error {
	return refuse.WrongState.Errorf("task %s is %s: %s", task.GetId(), strings.TrimPrefix(task.GetState().String(), "TASK_STATE_"), advice)
}
