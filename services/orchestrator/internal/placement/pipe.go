package placement

import (
	"context"
	"sync"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
)

// piped sends tool calls over one stream, which costs both sides far less than a request each. The stream is only a
// shortcut: while it is not open, and for the calls that it drops, Call makes the same request, which is safe to repeat.
type piped struct {
	executorv1.ExecutorServiceClient
	life context.Context

	mu sync.Mutex
	// pipe is set from when it begins to open until it breaks.
	pipe *pipe
}

type pipe struct {
	// stream is nil until it is open.
	stream  executorv1.ExecutorService_PipeClient
	number  uint64
	waiting map[uint64]chan *executorv1.PipeResponse
	sending sync.Mutex
}

func (p *piped) Call(ctx context.Context, request *executorv1.CallRequest, options ...grpc.CallOption) (*executorv1.CallResponse, error) {
	if ctx.Err() == nil {
		select {
		case answer, answered := <-p.send(request):
			if answered {
				return unwrap(answer)
			}
		case <-ctx.Done():
		}
	}
	// If ctx has ended, this only words the error.
	return p.ExecutorServiceClient.Call(ctx, request, options...)
}

// send returns a channel that gets the answer, or is closed.
func (p *piped) send(request *executorv1.CallRequest) <-chan *executorv1.PipeResponse {
	answer := make(chan *executorv1.PipeResponse, 1)
	p.mu.Lock()
	if p.pipe == nil {
		p.pipe = &pipe{waiting: map[uint64]chan *executorv1.PipeResponse{}}
		go p.run(p.pipe)
	}
	current := p.pipe
	if current.stream == nil {
		p.mu.Unlock()
		close(answer)
		return answer
	}
	current.number++
	number := current.number
	current.waiting[number] = answer
	p.mu.Unlock()

	current.sending.Lock()
	defer current.sending.Unlock()
	_ = current.stream.Send(&executorv1.PipeRequest{Number: number, Call: request}) // A failure ends the stream, which run sees.
	return answer
}

func (p *piped) run(current *pipe) {
	stream, err := p.Pipe(p.life)
	if err == nil {
		p.mu.Lock()
		current.stream = stream
		p.mu.Unlock()
		for answer, err := stream.Recv(); err == nil; answer, err = stream.Recv() {
			p.mu.Lock()
			if waiting := current.waiting[answer.GetNumber()]; waiting != nil {
				waiting <- answer
				delete(current.waiting, answer.GetNumber())
			}
			p.mu.Unlock()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pipe = nil
	for _, waiting := range current.waiting {
		close(waiting)
	}
}

func unwrap(answer *executorv1.PipeResponse) (*executorv1.CallResponse, error) {
	if len(answer.GetStatus()) == 0 {
		return answer.GetResponse(), nil
	}
	refusal := &statuspb.Status{}
	if err := proto.Unmarshal(answer.GetStatus(), refusal); err != nil {
		return nil, err
	}
	return nil, status.ErrorProto(refusal)
}
