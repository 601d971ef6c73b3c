package placement

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/platform/service"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
)

// echo answers with the way that a call came and its id. In a pipe, the id also says how to misbehave.
type echo struct {
	executorv1.UnimplementedExecutorServiceServer
	held chan struct{}
}

func said(text string) *executorv1.CallResponse {
	return &executorv1.CallResponse{Reply: &executorv1.CallResponse_Approval{Approval: text}}
}

func (echo) Call(_ context.Context, request *executorv1.CallRequest) (*executorv1.CallResponse, error) {
	return said("alone " + request.CallId), nil
}

func (e echo) Pipe(stream executorv1.ExecutorService_PipeServer) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		answer := &executorv1.PipeResponse{Number: request.Number, Response: said("piped " + request.Call.CallId)}
		switch request.Call.CallId {
		case "hold":
			e.held <- struct{}{}
			continue
		case "break":
			return status.Error(codes.Internal, "broken")
		case "refuse":
			answer.Status, _ = proto.Marshal(status.New(codes.Aborted, "stale").Proto())
		}
		if err := stream.Send(answer); err != nil {
			return err
		}
	}
}

func TestAPipeChangesNothingButTheWay(t *testing.T) {
	links, executor := service.InProcess(), echo{held: make(chan struct{})}
	server, listener := links.NewServer(), links.Listen("executor")
	executorv1.RegisterExecutorServiceServer(server, executor)
	go func() { _ = service.Serve(t.Context(), listener, server) }()
	conn, err := links.Dial("executor")
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	client := &piped{ExecutorServiceClient: executorv1.NewExecutorServiceClient(conn), life: t.Context()}
	call := func(ctx context.Context, id string) string {
		response, err := client.Call(ctx, &executorv1.CallRequest{CallId: id})
		if err != nil {
			return status.Code(err).String()
		}
		return response.GetApproval()
	}
	hold := func(ctx context.Context) <-chan string {
		answer := make(chan string, 1)
		go func() { answer <- call(ctx, "hold") }()
		<-executor.held
		return answer
	}
	opens := func() bool { return call(t.Context(), "a") == "piped a" }

	assert.Equal(t, "alone first", call(t.Context(), "first"))
	require.Eventually(t, opens, time.Minute, time.Millisecond)
	assert.Equal(t, "Aborted", call(t.Context(), "refuse"))
	ctx, cancel := context.WithCancel(t.Context())
	cancelled, slow := hold(ctx), hold(t.Context())
	assert.Equal(t, "piped quick", call(t.Context(), "quick"))
	cancel()
	assert.Equal(t, "Canceled", <-cancelled)
	assert.Equal(t, "alone break", call(t.Context(), "break"))
	assert.Equal(t, "alone hold", <-slow)
	require.Eventually(t, opens, time.Minute, time.Millisecond)
}
