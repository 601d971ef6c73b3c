package checkpoint

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/platform/bus"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/checkpoint/internal/store"
)

type relayService struct {
	checkpointv1.UnimplementedRelayServiceServer
	store *store.Store
	nats  *nats.Conn
}

// AskDesktop takes the desktop's owner from the task's record, so that no caller can choose whose computer it reaches.
func (r *relayService) AskDesktop(ctx context.Context, request *checkpointv1.AskDesktopRequest) (*harnessv1.DesktopAnswer, error) {
	if request.Request.GetKind() == nil {
		return nil, status.Error(codes.InvalidArgument, "the request is empty")
	}
	found, err := r.store.GetTask(ctx, &checkpointv1.GetTaskRequest{Tenant: request.Tenant, Id: request.TaskId})
	if err != nil {
		return nil, status.Errorf(codes.NotFound, "the task's submitter cannot be looked up: %s", status.Convert(err).Message())
	}
	owner := found.Task.SubmittedBy
	answer, err := bus.DesktopOf(r.nats, request.Tenant, owner).Ask(ctx, request.Request)
	switch {
	case errors.Is(err, bus.ErrNoDesktop):
		return nil, status.Errorf(codes.NotFound, "%v for %s, who submitted this task", err, owner)
	case errors.Is(err, bus.ErrRequestTooLarge):
		return nil, status.Error(codes.InvalidArgument, err.Error())
	case err != nil:
		return nil, status.Error(codes.Unknown, err.Error())
	}
	return answer, nil
}
