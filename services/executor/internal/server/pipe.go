package server

import (
	"context"
	"sync"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/replica"
)

// idleAnswerers bounds the goroutines that a pipe keeps between calls, for the stacks that they have grown.
const idleAnswerers = 64

// Pipe implements ExecutorService. It ends when the executor drains, and its callers then ask again with Call.
func (s *Server) Pipe(stream executorv1.ExecutorService_PipeServer) error {
	ctx, done := s.replica.UntilDrain(stream.Context())
	defer done()
	// sending also keeps a send from outliving this handler.
	var sending sync.Mutex
	defer func() {
		done()
		sending.Lock()
		defer sending.Unlock()
	}()
	answer := func(request *executorv1.PipeRequest) {
		answer := s.answer(ctx, request)
		sending.Lock()
		defer sending.Unlock()
		if ctx.Err() == nil && stream.Send(answer) != nil {
			done()
		}
	}
	go func() {
		defer done()
		next, idle := make(chan *executorv1.PipeRequest), make(chan struct{}, idleAnswerers)
		defer close(next)
		for request, err := stream.Recv(); err == nil; request, err = stream.Recv() {
			select {
			case next <- request:
			default:
				go answerWhileWanted(request, next, idle, answer)
			}
		}
	}()
	<-ctx.Done()
	return replica.ErrUnavailable
}

func answerWhileWanted(request *executorv1.PipeRequest, next <-chan *executorv1.PipeRequest, idle chan struct{}, answer func(*executorv1.PipeRequest)) {
	for request != nil {
		answer(request)
		select {
		case idle <- struct{}{}:
			request = <-next
			<-idle
		default:
			return
		}
	}
}

func (s *Server) answer(ctx context.Context, request *executorv1.PipeRequest) *executorv1.PipeResponse {
	answer := &executorv1.PipeResponse{Number: request.GetNumber()}
	var err error
	if request.Call == nil {
		request.Call = &executorv1.CallRequest{}
	}
	if answer.Response, err = s.call(ctx, request.Call, true); err != nil {
		known := status.Convert(err).Proto()
		known.Message = s.replica.Clean(known.Message)
		answer.Status, _ = proto.Marshal(known) // Its text has just been made valid.
	}
	return answer
}
