package api

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"google.golang.org/grpc"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/tools/tool"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/access"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

// desktops relays between a desktop and NATS. Whose desktop it is comes from the token alone.
type desktops struct {
	harnessv1.UnimplementedDesktopServiceServer
	*Backend
}

func (d *desktops) callers(ctx context.Context) bus.Desktop {
	return bus.DesktopOf(d.NATS, tenant(ctx), access.Caller(ctx).GetName())
}

func (d *desktops) AttachDesktop(_ *harnessv1.AttachDesktopRequest, stream grpc.ServerStreamingServer[harnessv1.DesktopRequest]) error {
	ctx := stream.Context()
	if !d.NATS.IsConnected() {
		return errNATSAway
	}
	if err := d.callers(ctx).Attach(ctx, stream.Send); err != nil {
		return err
	}
	return refuse.WrongState.Errorf("another desktop has attached as %s: restart this one to take its place again", access.Caller(ctx).GetName())
}

func (d *desktops) AnswerDesktop(ctx context.Context, answer *harnessv1.DesktopAnswer) (*harnessv1.AnswerDesktopResponse, error) {
	if err := d.callers(ctx).Answer(answer); errors.Is(err, nats.ErrMaxPayload) {
		return nil, refuse.TooLarge.Errorf("an answer is at most %d bytes", d.NATS.MaxPayload())
	} else if err != nil {
		return nil, errNATSAway
	}
	return &harnessv1.AnswerDesktopResponse{}, nil
}

// usesOtherUsersDesktop keeps a colleague from steering someone's task to their files and then approving the call.
func usesOtherUsersDesktop(ctx context.Context, task *harnessv1.Task, waitID string) bool {
	return access.Caller(ctx).GetName() != task.GetSubmittedBy() && slices.ContainsFunc(task.GetWaits(), func(wait *harnessv1.Wait) bool {
		return wait.GetId() == waitID && strings.HasPrefix(wait.GetTool(), tool.DesktopPrefix)
	})
}

var errNATSAway = refuse.Unavailable.Errorf("this gateway cannot reach NATS, which desktops need: try again")
