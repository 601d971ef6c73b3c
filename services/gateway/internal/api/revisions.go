package api

import (
	"context"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func (t *tasks) ContinueTask(ctx context.Context, request *harnessv1.ContinueTaskRequest) (*harnessv1.Task, error) {
	if _, err := t.get(ctx, request.GetId()); err != nil {
		return nil, err
	}
	return t.UnimplementedTaskServiceServer.ContinueTask(ctx, request)
}

func (t *tasks) SyncTask(ctx context.Context, request *harnessv1.SyncTaskRequest) (*harnessv1.Task, error) {
	if _, err := t.get(ctx, request.GetId()); err != nil {
		return nil, err
	}
	return t.UnimplementedTaskServiceServer.SyncTask(ctx, request)
}
